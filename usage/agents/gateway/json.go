package gateway

import "github.com/goccy/go-json"

// pageMember is the member that has the rows in a page of an API response.
const pageMember = "data"

// unquoteValue returns the content of value if it is a JSON string, nothing for null, and otherwise value.
func unquoteValue(value json.RawMessage) []byte {
	var text string
	if len(value) > 0 && (value[0] == '"' || value[0] == 'n') && json.Unmarshal(value, &text) == nil {
		return []byte(text)
	}
	return value
}

// jsonTags are the tags among the members of an object.
type jsonTags struct {
	Task   json.RawMessage `json:"task"`
	Branch json.RawMessage `json:"branch"`
	Repo   json.RawMessage `json:"repo"`
}

func (j jsonTags) addTo(t *tags) {
	t.setTag("task", string(unquoteValue(j.Task)))
	t.setTag("branch", string(unquoteValue(j.Branch)))
	t.setTag("repo", string(unquoteValue(j.Repo)))
}
