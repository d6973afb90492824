//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"

	"majordomus/usage"
)

// generator produces the random text and numbers of the inputs. The same seed and stream give the same bytes, so changing the
// order of any calls to it changes the inputs.
type generator struct {
	*rand.Rand
	// listing is 1 MiB of numbered lines, like the output of an agent's tool.
	listing string
}

// Each kind of input has its own random stream.
const (
	transcriptStream = iota + 1
	sessionStream
	planStream
	historyStream
	liveSessionStream
)

var (
	models = []string{"claude-sonnet-4-5-20250929", "claude-opus-4-5-20251101", "claude-haiku-4-5-20251001"}
	words  = strings.Fields("the order cart is when price with test each refund and of should page user list total from returns keeps")
	// edgeCases are hard for a log parser: escapes, multi-byte characters and an embedded log line.
	edgeCases = []string{
		`"name"`, `D:\work\main.go`, "\x1b[31mFAIL\x1b[0m", "größe", "注文", "🚀", "<b>&", `{"type":"assistant","usage":{"output_tokens":7}}`,
	}
)

func newGenerator(stream uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(*seed, stream))}
	var listing strings.Builder
	for line := 1; listing.Len() < 1<<20; line++ {
		fmt.Fprintf(&listing, "%5d\t%s", line%1000, g.nextWords(g.nextInt(2, 16)))
		if g.IntN(4) == 0 {
			listing.WriteString(" " + g.pickString(edgeCases))
		}
		listing.WriteByte('\n')
	}
	g.listing = listing.String()
	return g
}

func (g *generator) pickString(choices []string) string { return choices[g.IntN(len(choices))] }

// nextInt returns an integer from low to high, inclusive.
func (g *generator) nextInt(low, high int) int { return low + g.IntN(high-low+1) }

func (g *generator) nextWords(wordCount int) string {
	picked := make([]string, wordCount)
	for i := range picked {
		picked[i] = g.pickString(words)
	}
	return strings.Join(picked, " ")
}

// nextJSONString returns a substring of listing as a JSON string. Its length is log-normally distributed.
func (g *generator) nextJSONString(medianLength, sigma float64) string {
	length := min(int(medianLength*math.Exp(sigma*g.NormFloat64()))+1, 200_000)
	start := g.IntN(len(g.listing) - length)
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	check(encoder.Encode(strings.ToValidUTF8(g.listing[start:start+length], "")))
	return strings.TrimSpace(text.String())
}

func (g *generator) nextID() string { return fmt.Sprintf("%016x%08x", g.Uint64(), g.Uint32()) }

func (g *generator) nextUUID() string {
	id := g.nextID() + g.nextID()
	return id[:8] + "-" + id[8:12] + "-4" + id[13:16] + "-8" + id[17:20] + "-" + id[20:32]
}

func (g *generator) nextTokens() usage.Tokens {
	return usage.Tokens{
		Input: int64(g.nextInt(1, 50)), CacheRead: int64(g.nextInt(10_000, 180_000)),
		CacheWrite: int64(g.nextInt(0, 8000)), Output: int64(g.nextInt(20, 3000)),
	}
}

// totals counts the usage in a generated input. It is saved beside the input, to verify the results of the timed commands.
type totals struct {
	RequestCount int64 `json:"Requests"`
	TokenCount   int64 `json:"Tokens"`
}

func (t *totals) addRequest(tokens usage.Tokens) {
	t.RequestCount++
	t.TokenCount += tokens.Total()
}

func saveTotals(dir string, generated totals) { writeFile(dir+".truth", must(json.Marshal(generated))) }

func loadTotals(dir string) (generated totals) {
	check(json.Unmarshal(must(os.ReadFile(dir+".truth")), &generated))
	return generated
}

// getReportedTotals returns the totals that "majordomus report" prints for the repository called repoName.
func getReportedTotals(b build, repoName string) totals {
	report := decodeOutput[struct {
		Total struct {
			Requests int64
			Tokens   struct{ Total int64 }
		}
	}](b.newCommand(repoName, "report", "--json"))
	return totals{RequestCount: report.Total.Requests, TokenCount: report.Total.Tokens.Total}
}
