package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/tidemark-broker/tidemark/internal/standin"
)

// Main runs the program that the process was called as, and gives the exit
// status. Under the name of one of Kafka's tools, that is its stand-in.
func Main() int {
	paceCollector()
	tool := standin.Find(os.Args[0])
	if tool == nil {
		return Run(os.Args[1:], os.Stdout, os.Stderr)
	}
	return tool.Run(context.Background(), os.Args[1:], standin.Process{
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		IsTerminal: isTerminal(os.Stdin) && isTerminal(os.Stdout),
		CatchSignals: func(ctx context.Context) (context.Context, context.CancelFunc) {
			// A consumer whose reader has gone, as head does, still leaves its group.
			signal.Ignore(syscall.SIGPIPE)
			return signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
		},
	})
}
