// Package cli is the tidemark command: its subcommands, flags and output.
// Process-wide concerns, such as signals and the collector's settings, live
// here and nowhere below.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Run executes a command line and gives the exit status.
func Run(args []string, stdout, stderr io.Writer) int { return run(args, os.Stdin, stdout, stderr) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "tidemark",
		Short:         "Tidemark is a Kafka-compatible broker in one binary",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(serveCommand(), devCommand(), faultCommand(), quorumCommand(), logCommand(), imageCommand())
	root.AddCommand(clientCommands()...)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		_, _ = fmt.Fprintln(stderr, "tidemark:", plainly(err)) // there is nowhere else to report to
		return 1
	}
	return 0
}

// plainly rewords Kafka's text for a missing topic, which reads as if another broker had it.
func plainly(err error) string {
	return strings.ReplaceAll(err.Error(), kerr.UnknownTopicOrPartition.Description, "there is no such topic or partition")
}

// clientCommands talk to a cluster as any client does.
func clientCommands() []*cobra.Command {
	return []*cobra.Command{topicCommand(), produceCommand(), consumeCommand(), groupCommand(), clusterCommand(), aclCommand(), userCommand()}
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
