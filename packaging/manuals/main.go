// Command manuals writes the manual pages and shell completions of a release
// into DIR. It is a separate program so that majordomus does not link a Markdown converter.
//
//	go run ./packaging/manuals DIR VERSION
//
// SOURCE_DATE_EPOCH sets the pages' date.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"majordomus/internal/cli"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: manuals DIR VERSION")
	}
	if err := generateFiles(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func generateFiles(dir, version string) error {
	manDir := filepath.Join(dir, "man")
	completionDir := filepath.Join(dir, "completions")
	// Clear manDir so that pages of removed commands are not released.
	if err := errors.Join(os.RemoveAll(manDir), os.MkdirAll(manDir, 0o777), os.MkdirAll(completionDir, 0o777)); err != nil {
		return err
	}
	root := cli.NewCommandTree()
	root.DisableAutoGenTag = true
	return errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(completionDir, "majordomus.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completionDir, "_majordomus")),
		root.GenFishCompletionFile(filepath.Join(completionDir, "majordomus.fish"), true),
		root.GenPowerShellCompletionFileWithDesc(filepath.Join(completionDir, "majordomus.ps1")),
		writeManPages(root, manDir, version),
	)
}

// writeManPages writes a gzipped page for cmd and each of its subcommands.
func writeManPages(cmd *cobra.Command, dir, version string) error {
	// cobra parses help as Markdown, which would drop <id> and the asterisks of globs.
	escaper := strings.NewReplacer("<", `\<`, "*", `\*`)
	cmd.Long = escaper.Replace(cmd.Long)
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flag.Usage = escaper.Replace(flag.Usage) })

	var page bytes.Buffer
	compressor := gzip.NewWriter(&page)
	header := &doc.GenManHeader{Section: "1", Source: "majordomus " + version, Manual: "majordomus manual"}
	if err := errors.Join(doc.GenMan(cmd, header, compressor), compressor.Close()); err != nil {
		return err
	}
	err := os.WriteFile(filepath.Join(dir, strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1.gz"), page.Bytes(), 0o666)
	for _, child := range cmd.Commands() {
		if err == nil && child.IsAvailableCommand() {
			err = writeManPages(child, dir, version)
		}
	}
	return err
}
