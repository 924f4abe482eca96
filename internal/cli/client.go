package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/auth"
)

// passwordVariable keeps a password out of the list of processes.
const passwordVariable = "TIDEMARK_PASSWORD"

// clientFlags are what every command takes that talks to a cluster.
type clientFlags struct {
	servers         []string
	file            string
	tls             bool
	authority       string
	user, mechanism string
	timeout         time.Duration
	asJSON, yes     bool
}

// withClient gives a command, and those under it, the flags for reaching a cluster.
func withClient(command *cobra.Command) *clientFlags {
	f, flags := new(clientFlags), command.PersistentFlags()
	flags.StringSliceVarP(&f.servers, "bootstrap-server", "b", nil, "`host:port` of a broker, or several with commas (default localhost:9092)")
	flags.StringVar(&f.file, "command-config", "", "a `file` of a Java client's properties, such as those for TLS and SASL")
	flags.BoolVar(&f.tls, "tls", false, "connect by TLS")
	flags.StringVar(&f.authority, "tls-ca", "", "connect by TLS, and trust the certificates in this PEM `file`")
	flags.StringVar(&f.user, "user", "", "log in under this `name`, with the password from "+passwordVariable+" or a prompt")
	flags.StringVar(&f.mechanism, "mechanism", "SCRAM-SHA-512", "how --user logs in: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	flags.DurationVar(&f.timeout, "timeout", 0, "how long to wait for a broker (default 15s)")
	flags.BoolVar(&f.asJSON, "json", false, "write JSON, for scripts")
	return f
}

// parent makes a command that only holds others.
func parent(use, short string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() }}
}

// destructive gives a command the flag that answers its question.
func (f *clientFlags) destructive(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask first")
	return command
}

// session is one run of a command against a cluster.
type session struct {
	*clientFlags
	ctx      context.Context
	cluster  *admin.Client
	in       io.Reader
	out, err io.Writer
}

// run makes a command's action. adjust, if given, may change the client's properties first.
func (f *clientFlags) run(action func(*session, []string) error, adjust ...func(map[string]string)) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		s := &session{clientFlags: f, ctx: command.Context(), in: command.InOrStdin(), out: command.OutOrStdout(), err: command.ErrOrStderr()}
		properties, err := s.properties()
		if err != nil {
			return err
		}
		for _, change := range adjust {
			change(properties)
		}
		seeds := f.servers
		if len(seeds) == 0 && properties["bootstrap.servers"] == "" {
			seeds = []string{"localhost:9092"}
		}
		if s.cluster, err = admin.Connect(s.ctx, admin.Options{Seeds: seeds, Properties: properties, Warn: s.note}); err == nil {
			defer s.cluster.Close()
			err = action(s, args)
		}
		if _, isStatus := errors.AsType[exitStatus](err); err == nil || isStatus {
			return err
		}
		return errors.New(escaped(err.Error())) // it may quote another client
	}
}

// untilInterrupted lets a command that would run on finish its work at the first signal.
func (s *session) untilInterrupted() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM)
}

// properties puts the flags on top of the file.
func (s *session) properties() (map[string]string, error) {
	properties := map[string]string{}
	if s.file != "" {
		var err error
		if properties, err = admin.ReadProperties(s.file); err != nil {
			return nil, err
		}
	}
	if s.timeout < 0 {
		return nil, errors.New("--timeout cannot be negative")
	}
	const patience = "default.api.timeout.ms"
	if s.timeout > 0 || properties[patience] == "" {
		properties[patience] = strconv.FormatInt(cmp.Or(s.timeout, 15*time.Second).Milliseconds(), 10)
	}
	protocol := strings.ToUpper(cmp.Or(properties["security.protocol"], "PLAINTEXT"))
	if s.authority != "" {
		properties["ssl.truststore.type"], properties["ssl.truststore.location"] = "PEM", s.authority
	}
	if s.tls || s.authority != "" {
		protocol = strings.Replace(protocol, "PLAINTEXT", "SSL", 1)
	}
	if s.user != "" {
		password, given := os.LookupEnv(passwordVariable)
		if !given && !isTerminal(s.in) {
			return nil, fmt.Errorf("--user needs a password: set %s", passwordVariable)
		}
		if !given {
			var err error
			if password, err = s.askSecret("Password for " + s.user); err != nil {
				return nil, err
			}
		}
		protocol = "SASL_" + strings.TrimPrefix(protocol, "SASL_")
		properties["sasl.mechanism"] = strings.ToUpper(s.mechanism)
		properties["sasl.jaas.config"] = jaasLogin(properties["sasl.mechanism"], s.user, password)
	}
	properties["security.protocol"] = protocol
	return properties, nil
}

func jaasLogin(mechanism, user, password string) string {
	module := "org.apache.kafka.common.security.scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "org.apache.kafka.common.security.plain.PlainLoginModule"
	}
	return fmt.Sprintf("%s required username=%s password=%s;", module, auth.QuoteJAAS(user), auth.QuoteJAAS(password))
}

// askSecret reads a line, without showing it if it is typed.
func (s *session) askSecret(prompt string) (string, error) {
	if !isTerminal(s.in) {
		return s.readLine(), nil
	}
	fmt.Fprint(s.err, escaped(prompt), ": ")
	defer fmt.Fprintln(s.err)
	secret, err := term.ReadPassword(int(s.in.(*os.File).Fd()))
	return string(secret), err
}

// readLine is empty at the end of the input.
func (s *session) readLine() string {
	lines := bufio.NewScanner(s.in)
	lines.Scan()
	return lines.Text()
}

// confirm asks before something that cannot be undone.
func (s *session) confirm(format string, args ...any) error {
	if s.yes {
		return nil
	}
	fmt.Fprint(s.err, escaped(fmt.Sprintf(format, args...)), " [y/N] ")
	if answer := strings.ToLower(strings.TrimSpace(s.readLine())); answer == "y" || answer == "yes" {
		return nil
	}
	if !isTerminal(s.in) {
		fmt.Fprintln(s.err)
	}
	return errors.New("nothing was changed; answer y, or add --yes")
}

// completing offers the names that list gives as a command's arguments.
func (f *clientFlags) completing(list func(*session) ([]string, error)) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		f.timeout = time.Second
		command.SetIn(strings.NewReader("")) // a shell that waits for names can't answer a prompt
		command.SetErr(io.Discard)
		_ = f.run(func(s *session, _ []string) (err error) { // with no cluster there is nothing to offer
			names, err = list(s)
			return err
		})(command, args)
		return slices.DeleteFunc(names, func(name string) bool { return escaped(name) != name }), cobra.ShellCompDirectiveNoFileComp
	}
}
