package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tidemark-broker/tidemark/internal/inspect"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	statusIncomplete exitStatus = 1 // as for any error
	statusDamaged    exitStatus = 2
	// statusClosedPipe is what a shell reports for a process that SIGPIPE ended.
	statusClosedPipe exitStatus = 128 + exitStatus(syscall.SIGPIPE)
)

const logPathHelp = "PATH is a file of a partition, a partition's directory, or a directory of log.dirs,\n" +
	"written by Tidemark or by Kafka. Nothing is changed or locked.\n\n" +
	"The exit status is 2 for damage, 1 if something could not be read, and otherwise 0."

func logCommand() *cobra.Command {
	command := &cobra.Command{Use: "log", Short: "Show and check partitions' files, offline", Args: cobra.NoArgs}
	command.RunE = func(*cobra.Command, []string) error { return command.Help() }
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%s; see %s --help", escaped(err.Error()), command.CommandPath())
	})
	command.AddCommand(dumpCommand(), verifyCommand())
	return command
}

func onePath(command *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("name one file, partition directory or data directory; see %s --help", command.CommandPath())
	}
	return nil
}

func dumpCommand() *cobra.Command {
	options := inspect.DumpOptions{To: math.MaxInt64}
	var asJSON bool
	var decoding string
	command := &cobra.Command{
		Use:   "dump PATH",
		Short: "Show batches, records, indexes, producers, epochs and committed offsets",
		Long:  "Show what a log's files hold, one line for each batch, record or entry.\n\n" + logPathHelp,
		Example: "  tidemark log dump data/orders-0 --from 1200 --to 1210\n" +
			"  tidemark log dump data/orders-0 --batches --all\n" +
			"  tidemark log dump data/orders-0/00000000000000000000.timeindex\n" +
			"  tidemark log dump data/__consumer_offsets-7 --json | jq 'select(.group == \"billing\")'",
		Args: onePath,
		RunE: func(command *cobra.Command, args []string) error {
			var known bool
			options.Decoding, known = map[string]inspect.Decoding{"auto": inspect.ByDirectory, "offsets": inspect.AsOffsets, "none": inspect.AsBytes}[decoding]
			switch {
			case !known:
				return fmt.Errorf("--decode is %q, and must be auto, offsets or none", decoding)
			case options.From > options.To:
				return fmt.Errorf("--from %d is after --to %d", options.From, options.To)
			}
			out := newLogPrinter(command.OutOrStdout(), asJSON)
			options.OnEntry, options.OnFault = out.entry, out.fault
			totals, err := inspect.Dump(vfs.OS{}, args[0], options)
			return conclude(out, totals, false, err)
		},
	}
	flags := command.Flags()
	flags.Var(offsetFlag{&options.From}, "from", "the first offset to show")
	flags.Var(offsetFlag{&options.To}, "to", "the last offset to show")
	flags.BoolVar(&options.BatchesOnly, "batches", false, "show batches without their records")
	flags.BoolVar(&options.AllFiles, "all", false, "in a directory, also show indexes, snapshots, epochs and checkpoints")
	flags.StringVar(&decoding, "decode", "auto", "`how` to show records: offsets (as entries of __consumer_offsets), none, or auto (by the directory's name)")
	flags.BoolVar(&asJSON, "json", false, "write one JSON object a line")
	return command
}

func verifyCommand() *cobra.Command {
	var asJSON, strict bool
	command := &cobra.Command{
		Use:   "verify PATH",
		Short: "Check a log's files, and report each fault with its file and position",
		Long: "Check CRCs, framing, records, offsets and leader epochs, and that indexes, snapshots\n" +
			"and checkpoints agree with the log. Stop the node first: files that change meanwhile\n" +
			"look faulty. What Tidemark puts right by itself is \"repairable\", not \"damage\".\n\n" + logPathHelp,
		Example: "  tidemark log verify /var/lib/tidemark\n" +
			"  tidemark log verify data/orders-0 --strict\n" +
			"  tidemark log verify data --json | jq 'select(.severity == \"damage\")'",
		Args: onePath,
		RunE: func(command *cobra.Command, args []string) error {
			out := newLogPrinter(command.OutOrStdout(), asJSON)
			bar := newProgressBar(command.ErrOrStderr(), "Verifying")
			totals, err := inspect.Verify(watchReads(vfs.OS{}, args[0], bar), args[0], func(fault inspect.Fault) error {
				bar.clear()
				// Faults are few, and the next may be minutes away.
				return errors.Join(out.fault(fault), out.Flush())
			})
			if bar.clear(); err == nil {
				err = out.totals(totals)
			}
			return conclude(out, totals, strict, err)
		},
	}
	command.Flags().BoolVar(&strict, "strict", false, "exit with status 2 for repairable faults too")
	command.Flags().BoolVar(&asJSON, "json", false, "write one JSON object a line")
	return command
}

// conclude flushes the output and chooses the exit status.
func conclude(out *logPrinter, totals inspect.Totals, strict bool, err error) error {
	switch writeErr := out.Flush(); {
	case errors.Is(writeErr, syscall.EPIPE):
		return statusClosedPipe
	case writeErr != nil:
		return fmt.Errorf("cannot write the output: %w", writeErr)
	case err != nil:
		return err
	case totals.Faults[inspect.Damage] > 0 || strict && totals.Faults[inspect.Repairable] > 0:
		return statusDamaged
	case totals.Faults[inspect.Unchecked] > 0:
		return statusIncomplete
	}
	return nil
}

// offsetFlag reads decimal only, so that an offset can be copied from a file's name with its zeros.
type offsetFlag struct{ offset *int64 }

func (offsetFlag) String() string { return "" }
func (offsetFlag) Type() string   { return "offset" }

func (f offsetFlag) Set(text string) error {
	offset, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return errors.New("an offset is a whole number from 0")
	}
	*f.offset = int64(offset)
	return nil
}
