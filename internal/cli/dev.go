package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/devcluster"
	"github.com/tidemark-broker/tidemark/internal/node"
	"github.com/tidemark-broker/tidemark/internal/web"
)

const defaultDevHTTP = "127.0.0.1:9080"

// devFlags are the options of `tidemark dev`.
type devFlags struct {
	cluster      devcluster.Options
	seed, http   string
	allowedHosts []string
}

func devCommand() *cobra.Command {
	var f devFlags
	command := &cobra.Command{
		Use:   "dev",
		Short: "Run a cluster to develop and test against",
		Long: "Run a cluster in this process until SIGTERM or SIGINT.\n\n" +
			"Its data are temporary unless --data is given. `tidemark fault` breaks it on purpose.",
		Example: "  tidemark dev\n" +
			"  tidemark dev --brokers 3 --seed seed.yaml\n" +
			"  tidemark dev --data ./dev-data --override min.insync.replicas=2",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command.Context(), command.ErrOrStderr()) },
	}
	flags := command.Flags()
	flags.IntVar(&f.cluster.Brokers, "brokers", 1, "the number of brokers")
	flags.StringVar(&f.seed, "seed", "", "a YAML `file` of the topics, records, users and ACLs to start with")
	flags.StringVar(&f.cluster.Dir, "data", "", "a `directory` that keeps the data between runs")
	flags.StringVar(&f.cluster.Host, "host", "localhost", "the `address` that brokers listen on; 0.0.0.0 for all")
	flags.IntVar(&f.cluster.Port, "port", 9092, "the first broker's port, which the others follow; 0 for any free ones")
	flags.StringVar(&f.http, "http", defaultDevHTTP, "the `address` of the console, health checks, metrics and faults")
	flags.StringArrayVar(&f.allowedHosts, "allow-host", nil, "a `name` by which the console and the faults may be reached, besides localhost and IP addresses; may be repeated")
	flags.StringArrayVar(&f.cluster.Settings, "override", nil, "a broker setting as `key=value`; may be repeated")
	return command
}

func (f *devFlags) run(ctx context.Context, logs io.Writer) error {
	began := time.Now()
	if f.seed != "" {
		if err := f.cluster.Seed.Add(f.seed); err != nil {
			return err
		}
	}
	httpHost, _, err := net.SplitHostPort(f.http)
	if err != nil {
		return fmt.Errorf("--http must be host:port: %w", err)
	}
	f.cluster.NewLogger = func(settings *config.Node) (*zap.Logger, error) { return newLogger(settings, logs) }
	f.cluster.Container = node.DetectContainer(os.DirFS("/"))
	shares := shareDescriptors(f.cluster.Brokers)
	f.cluster.MaxOpenFiles, f.cluster.MaxConnections = shares.segments, shares.clients
	cluster, err := devcluster.New(f.cluster)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.http)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --http", err)
	}
	log := cluster.Log()
	shares.warnIfTight(log)
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		log.Warn("whoever can reach the HTTP address can break and wipe this cluster", zap.String("address", f.http))
	}
	// A closed terminal must not leave temporary data behind either.
	ctx, releaseSignals := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt, syscall.SIGHUP)
	defer releaseSignals()
	console := cluster.Console()
	server := web.Serve(listener, web.Options{
		Metrics: cluster.Metrics(), Ready: cluster.Ready, API: cluster.API(), Console: console, Hosts: append(f.allowedHosts, httpHost), Log: log,
		MaxConnections: shares.http,
	})

	if err = cluster.Start(ctx); err == nil {
		log.Info("ready", zap.String("brokers", strings.Join(cluster.Addrs(), ",")), zap.String("http", fmt.Sprint("http://", listener.Addr())),
			zap.String("data", cluster.Dir()), zap.Duration("after", time.Since(began).Round(100*time.Microsecond)))
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		log.Info("stopping")
		err = nil // a start that was interrupted has not failed
	}
	// A later signal ends the process at once, unless it may be this one again.
	defer time.AfterFunc(time.Second, releaseSignals).Stop()
	return errors.Join(err, server.Close(), console.Close(), cluster.Close())
}
