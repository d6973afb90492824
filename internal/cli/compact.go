package cli

import (
	"time"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/render"
	"majordomus/internal/result"
)

func newLedgerCompactCommand(inv *invocation) *cobra.Command {
	var beforeText string
	cmd := &cobra.Command{
		Use: "compact", Short: "Replace the merged segments of past days by one pack for each month", Args: cobra.NoArgs,
		RunE: newPrintAction(inv, (*render.Printer).PrintCompaction, func(repo *app.Repo, _ []string) (result.Compaction, error) {
			now, err := repo.Env.Now()
			if err != nil {
				return result.Compaction{}, err
			}
			before, _, err := parseTimeRange(beforeText, now, time.UTC)
			if err != nil {
				return result.Compaction{}, argumentErrorf("--before: %w", err)
			} else if beforeText != "" && !before.IsPlausible() {
				return result.Compaction{}, argumentErrorf("--before: %.40q is not in the years 2000 to 2199", beforeText)
			}
			return app.CompactLedger(repo, before)
		}),
	}
	cmd.Flags().StringVar(&beforeText, "before", "", "pack the UTC days before `DAY`: a date, or a duration before now (default 7d)")
	return cmd
}
