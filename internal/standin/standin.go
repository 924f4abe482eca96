// Package standin stands in for Kafka's command-line tools, which health checks
// and init containers call by name. It owns their flags, output and exit codes,
// and leaves the work to package admin.
//
// Standard output and the exit status are those of Kafka 4.4, since scripts read
// them. Standard error is for people, and says the same without stack traces.
package standin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
)

// Process is what a tool gets from the process around it.
type Process struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// IsTerminal says that a person types the input and reads the output.
	IsTerminal bool
	// CatchSignals makes SIGINT and SIGTERM end the context and not the process, until release.
	CatchSignals func(context.Context) (caught context.Context, release context.CancelFunc)
}

// kafkaVersion is the release whose tools these follow. Scripts choose their flags by it.
const kafkaVersion = "4.4.0"

// Tool is one stand-in.
type Tool struct {
	name    string
	purpose string
	flags   []flag
	// usage shows the words that the tool takes besides flags, if any.
	usage string
	// misuseStatus is the exit status for a wrong command line, if not 1.
	misuseStatus int
	run          func(context.Context, *call) error
}

// Find returns the tool that a program's path names, with or without ".sh", or nil.
func Find(program string) *Tool {
	switch strings.TrimSuffix(filepath.Base(program), ".sh") {
	case "kafka-topics":
		return topicsTool()
	case "kafka-console-producer":
		return producerTool()
	case "kafka-console-consumer":
		return consumerTool()
	case "kafka-consumer-groups":
		return groupsTool()
	case "kafka-configs":
		return configsTool()
	case "kafka-broker-api-versions":
		return apiVersionsTool()
	case "kafka-cluster":
		return clusterTool()
	case "kafka-storage":
		return storageTool()
	case "cub":
		return cubTool()
	}
	return nil
}

// call is one run of a tool.
type call struct {
	Process
	arguments
}

// Run executes the tool and gives its exit status.
func (t *Tool) Run(ctx context.Context, args []string, process Process) int {
	c := &call{Process: process}
	var err error
	switch c.arguments, err = t.parse(args); {
	case err != nil:
	case c.has("version"):
		c.printf("%s\n", kafkaVersion)
	case c.has("help") && t.usage != "":
		t.printHelp(c.Stdout)
	case c.has("help") || len(args) == 0:
		t.printHelp(c.Stderr)
		return max(t.misuseStatus, 1)
	default:
		if t.usage == "" && len(c.words) > 0 {
			c.warnf("Ignoring %q, which belongs to no option.", c.words)
		}
		err = t.run(ctx, c)
	}

	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if _, ok := errors.AsType[misuse](err); ok {
		c.warnf("%v\nSee %s --help.", err, t.name)
		return max(t.misuseStatus, 1)
	}
	if err != nil {
		c.warnf("%s: %s", t.name, withException(err))
		return 1
	}
	return 0
}

// exitStatus ends a tool that has nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// misuse is a mistake on the command line.
type misuse string

func (m misuse) Error() string { return string(m) }

func misusef(format string, args ...any) error { return misuse(fmt.Sprintf(format, args...)) }
