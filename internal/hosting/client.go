package hosting

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

const (
	maxAttempts      = 4
	attemptTimeout   = 15 * time.Second
	minRetryDelay    = 250 * time.Millisecond
	maxRetryDelay    = time.Minute
	maxRedirects     = 5
	maxResponseBytes = 32 << 20
	pageSize         = 100
	maxPages         = 100
)

// client sends JSON requests to one API.
type client struct {
	baseURL *url.URL
	header  http.Header
	http    *retryablehttp.Client
}

// newClient returns a client for the API at baseURL that adds header to every request.
func newClient(baseURL string, header http.Header) (*client, error) {
	parsed, err := url.Parse(strings.TrimRight(baseURL, "/"))
	if err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, fmt.Errorf("the API address %q is not an HTTP or HTTPS URL", baseURL)
	}
	c := &client{baseURL: parsed, header: header, http: retryablehttp.NewClient()}
	c.http.Logger = nil
	c.http.RetryMax = maxAttempts - 1
	c.http.CheckRetry = shouldRetry
	c.http.Backoff = func(_, _ time.Duration, attempt int, response *http.Response) time.Duration {
		delay, _ := parseRateLimit(response)
		return max(delay, minRetryDelay<<attempt)
	}
	c.http.ErrorHandler = retryablehttp.PassthroughErrorHandler
	c.http.HTTPClient.Timeout = attemptTimeout
	c.http.HTTPClient.CheckRedirect = func(request *http.Request, previous []*http.Request) error {
		// net/http would forward the token to another port or a subdomain, and GitLab's token header to any host.
		if !c.isSameOrigin(request.URL) || len(previous) > maxRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return c, nil
}

func (c *client) isSameOrigin(target *url.URL) bool {
	return target.Scheme == c.baseURL.Scheme && strings.EqualFold(target.Host, c.baseURL.Host)
}

// shouldRetry implements [retryablehttp.CheckRetry]. A POST is repeated only if the server has certainly not processed it.
func shouldRetry(ctx context.Context, response *http.Response, err error) (bool, error) {
	if delay, isLimited := parseRateLimit(response); isLimited {
		return delay <= maxRetryDelay, nil
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok && strings.EqualFold(urlErr.Op, http.MethodPost) {
		return false, nil
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() || err == nil && response.Request.Method == http.MethodPost {
		return false, nil
	}
	return retryablehttp.DefaultRetryPolicy(ctx, response, err)
}

// parseRateLimit reports whether response rejects a request for its rate, and how long to wait. GitHub also uses status 403 for that.
func parseRateLimit(response *http.Response) (delay time.Duration, isLimited bool) {
	if response == nil || response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusForbidden {
		return 0, false
	}
	if seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if response.Header.Get("X-Ratelimit-Remaining") == "0" {
		resetAt, _ := strconv.ParseInt(response.Header.Get("X-Ratelimit-Reset"), 10, 64) // without it, the default delay applies
		return time.Until(time.Unix(resetAt, 0)), true
	}
	return 0, response.StatusCode == http.StatusTooManyRequests
}

// statusError is a response whose status is not 2xx.
type statusError struct {
	request string
	code    int
	message string
}

func (e *statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s returned status %d: %.200s", e.request, e.code, e.message), ": ")
}

// getJSON decodes the resource at path, which is relative to the base URL and already escaped, into result.
func (c *client) getJSON(ctx context.Context, path string, result any) error {
	_, err := c.sendRequest(ctx, http.MethodGet, c.baseURL.String()+path, nil, result)
	return err
}

// writeComment sends body as the text of a comment.
func (c *client) writeComment(ctx context.Context, method, path, body string) error {
	data, err := json.Marshal(comment{Body: body})
	if err == nil {
		_, err = c.sendRequest(ctx, method, c.baseURL.String()+path, data, nil)
	}
	return err
}

// sendRequest decodes the response into result unless that is nil, and returns its header.
func (c *client) sendRequest(ctx context.Context, method, address string, body []byte, result any) (http.Header, error) {
	request, err := retryablehttp.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	request.Header = c.header.Clone()
	request.Header.Set("User-Agent", "majordomus")
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	description := method + " " + request.URL.Path
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxResponseBytes))
	if response.StatusCode/100 != 2 {
		return nil, &statusError{description, response.StatusCode, decodeErrorMessage(decoder)}
	}
	if result != nil {
		if err := decoder.Decode(result); err != nil {
			return nil, fmt.Errorf("%s returned an invalid response: %w", description, err)
		}
	}
	return response.Header, nil
}

// decodeErrorMessage returns the message of an error response, or "" for a body such as a proxy's error page.
// GitLab's message can be an object of validation errors, and a token's missing scope is in other fields.
func decodeErrorMessage(decoder *json.Decoder) string {
	var details struct {
		Message     json.RawMessage
		Error       string
		Description string `json:"error_description"`
	}
	_ = decoder.Decode(&details)
	var message string
	if json.Unmarshal(details.Message, &message) != nil {
		message = string(details.Message)
	}
	return cmp.Or(message, strings.TrimSpace(details.Error+" "+details.Description))
}

// listAll returns the items on every page of the list at path.
func listAll[T any](ctx context.Context, c *client, path string) (all []T, err error) {
	formatAddress := func(page int) string { return fmt.Sprintf("%s%s?per_page=%d&page=%d", c.baseURL, path, pageSize, page) }
	nextLinkPattern := regexp.MustCompile(`<([^>]*)>;\s*rel="?next\b`)
	address := formatAddress(1)
	for page := 1; page <= maxPages; page++ {
		var items []T
		header, err := c.sendRequest(ctx, http.MethodGet, address, nil, &items)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		link := nextLinkPattern.FindStringSubmatch(strings.Join(header.Values("Link"), ","))
		if link == nil && header.Get("X-Next-Page") == "" && len(items) != pageSize {
			return all, nil
		}
		// Behind a proxy, the link can name another host.
		address = formatAddress(page + 1)
		if link != nil {
			if next, err := url.Parse(link[1]); err == nil && c.isSameOrigin(next) {
				address = link[1]
			}
		}
	}
	return nil, fmt.Errorf("GET %s returned more than %d pages", path, maxPages)
}
