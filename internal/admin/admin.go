// Package admin is what the command-line tools do to a cluster, without their
// flags and their output: topics, groups, settings, producing and consuming.
// It is an ordinary Kafka client, so it works against Apache Kafka too.
//
// Lists come sorted. What a broker refuses is a *Refusal, which errors.Is
// matches with the errors of kerr.
package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/pace"
)

const (
	defaultPatience = time.Minute
	retryPause      = 100 * time.Millisecond
)

// Options say how to reach a cluster.
type Options struct {
	Seeds []string // host:port
	// Properties are a Java client's, as in the file of --command-config.
	Properties map[string]string
	// Warn is told of properties without effect and of a cluster that is slow to answer. It may be nil.
	Warn func(message string)
	// Overrides win over what the properties say, for a caller with a network or a login of its own.
	Overrides []kgo.Opt
}

// Client is a connection to a cluster.
type Client struct {
	kafka *kgo.Client
	admin *kadm.Client

	settings *clientSettings
	warn     func(string)
}

// Connect waits until a broker answers, for default.api.timeout.ms at most:
// scripts count on the tools to outwait a cluster that is starting.
func Connect(ctx context.Context, options Options) (*Client, error) {
	c := &Client{warn: options.Warn}
	if c.warn == nil {
		c.warn = func(string) {}
	}
	var err error
	if c.settings, err = readProperties(options.Seeds, options.Properties, c.warn); err != nil {
		return nil, err
	}
	c.settings.common = append(c.settings.common, options.Overrides...)
	if c.kafka, err = c.newClient(); err != nil {
		return nil, err
	}
	c.admin = kadm.NewClient(c.kafka)
	if err := c.awaitAnswer(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.kafka.Close() }

// Admin gives access to the requests that this package has no method for.
func (c *Client) Admin() *kadm.Client { return c.admin }

// Kafka gives access to raw requests.
func (c *Client) Kafka() *kgo.Client { return c.kafka }

func (c *Client) newClient(more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(c.settings.common, more)...)
}

func (c *Client) awaitAnswer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.settings.patience)
	defer cancel()
	var cause error
	for {
		err := c.kafka.Ping(ctx)
		if err == nil || isLoginFailure(err) {
			return err
		}
		if cause == nil && ctx.Err() == nil {
			c.warn("waiting for a broker: " + err.Error())
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if !pace.Sleep(ctx, retryPause) {
			return fmt.Errorf("no broker answered in time: %w", cause)
		}
	}
}

// Refusal is an error code from a broker, with the broker's own words if it had any.
type Refusal struct {
	Code    *kerr.Error
	Message string
}

func (r *Refusal) Error() string {
	if r.Message == "" {
		return r.Code.Description
	}
	return r.Message
}

func (r *Refusal) Unwrap() error { return r.Code }

// refused reads the error fields of a response.
func refused(code int16, message *string) error {
	if message == nil {
		return explained(kerr.ErrorForCode(code), "")
	}
	return explained(kerr.ErrorForCode(code), *message)
}

// explained turns an error code into a Refusal, and leaves other errors alone, and a Refusal too.
func explained(err error, message string) error {
	if _, done := errors.AsType[*Refusal](err); done {
		return err
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return &Refusal{code, message}
	}
	return err
}

// only gives the answer to a request about one thing.
func only[T any](answers []T, err error) (answer T, _ error) {
	switch {
	case err != nil:
		return answer, explained(err, "")
	case len(answers) != 1:
		return answer, fmt.Errorf("the broker gave %d answers to one question", len(answers))
	}
	return answers[0], nil
}
