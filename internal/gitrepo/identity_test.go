package gitrepo

import "testing"

func TestIdentity_NameIsIndependentOfTheProtocol(t *testing.T) {
	for url, expected := range map[string]string{
		"https://github.com/acme/shop.git":                "acme/shop",
		"https://ci:se/cret@github.com/acme/shop/":        "acme/shop",
		"git@github.com:acme/shop.git":                    "acme/shop",
		"work:acme/shop":                                  "acme/shop",
		"ssh://git@example.com:2222/acme/web/shop.git":    "acme/web/shop",
		"https://acme@dev.azure.com/acme/web/_git/shop":   "acme/web/shop",
		"git@ssh.dev.azure.com:v3/acme/web/shop":          "acme/web/shop",
		"https://example.com/scm/acme/shop.git?token=abc": "acme/shop",
		"file:///srv/git/shop.git":                        "shop",
		"/srv/git/shop/.git":                              "shop",
		"../shop.git/":                                    "shop",
	} {
		if actual := parseRemoteURL(url, "/src/copy").FormatName(); actual != expected {
			t.Errorf("%s: actual %q, expected %q", url, actual, expected)
		}
	}
}

func TestIdentity_LocalNamesakesGetDistinctNames(t *testing.T) {
	all := []Identity{newLocalIdentity("/srv/eu/shop.git"), newLocalIdentity("/srv/us/shop/.git"), newLocalIdentity("/srv/us/api"), newLocalIdentity("/srv/us/api.git")}
	for i, expected := range []string{"eu/shop", "us/shop", "api", "api"} {
		if actual := all[i].FormatName(all...); actual != expected {
			t.Errorf("%s: actual %q, expected %q", all[i].Path, actual, expected)
		}
	}
}
