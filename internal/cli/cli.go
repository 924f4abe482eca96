// Package cli is the tidemark command: its subcommands, flags and output.
// Process-wide concerns, such as signals and the collector's settings, live
// here and nowhere below.
package cli

import (
	"errors"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// Run executes a command line and gives the exit status.
func Run(args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "tidemark",
		Short:         "Tidemark is a Kafka-compatible broker in one binary",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(serveCommand(), devCommand(), faultCommand(), quorumCommand(), logCommand(), imageCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		_, _ = fmt.Fprintln(stderr, "tidemark:", err) // there is nowhere else to report to
		return 1
	}
	return 0
}

// exitStatus ends a command that has nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// version is the module's version as the Go tool stamped it.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
