//go:build clients

package compat

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// execute runs a program to its end and returns its standard output. An error carries its standard error.
func execute(ctx context.Context, input, program string, arguments ...string) (string, error) {
	command := exec.CommandContext(ctx, program, arguments...)
	command.Stdin = strings.NewReader(input)
	output, _, err := capture(command)
	return output, err
}

// capture runs a command that cannot outlive the tests, and returns what it printed.
func capture(command *exec.Cmd) (output, complaints string, err error) {
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	process, err := cluster.Spawn(command)
	if err != nil {
		return "", "", err
	}
	if err := process.Wait(); err != nil {
		return "", "", fmt.Errorf("%s: %w\n%s\n%.2000s", command, err, &stderr, &stdout)
	}
	return stdout.String(), stderr.String(), nil
}

// keyedLines puts each record on a line: the prefix, the key, a tab and the value.
func keyedLines(prefix string, records []record) string {
	var lines strings.Builder
	for _, r := range records {
		fmt.Fprintf(&lines, "%s%s\t%s\n", prefix, r.Key, r.Value)
	}
	return lines.String()
}

// parseRecords reads lines of timestamp, partition, offset, headers, key and value, separated by tabs.
func parseRecords(output string) ([]record, error) {
	var records []record
	for line := range strings.Lines(output) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if len(fields) != 6 {
			return nil, fmt.Errorf("this line is not a record: %.200q", line)
		}
		timestamp, badTimestamp := strconv.ParseInt(fields[0], 10, 64)
		partition, badPartition := strconv.ParseInt(fields[1], 10, 32)
		offset, badOffset := strconv.ParseInt(fields[2], 10, 64)
		if err := errors.Join(badTimestamp, badPartition, badOffset); err != nil {
			return nil, fmt.Errorf("in the line %.200q: %w", line, err)
		}
		records = append(records, record{int32(partition), offset, timestamp, fields[3], fields[4], fields[5]})
	}
	return records, nil
}
