package api

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// rootLogger is Kafka's name for the logger above all others. A node has no other.
const rootLogger = "root"

// logLevels gives Kafka's levels by name. Nothing is logged below DEBUG or above ERROR.
func logLevels() map[string]zapcore.Level {
	return map[string]zapcore.Level{
		"TRACE": zap.DebugLevel - 1, "DEBUG": zap.DebugLevel, "INFO": zap.InfoLevel,
		"WARN": zap.WarnLevel, "ERROR": zap.ErrorLevel, "FATAL": zap.FatalLevel,
	}
}

func (a *API) checkLoggerOwner(name string) error {
	if id, err := strconv.Atoi(name); err != nil || id != int(a.Config.ID) {
		return kafka.InvalidRequest.Errorf("This is node %d, which has only its own log level.", a.Config.ID)
	}
	return nil
}

func (a *API) describeLoggers() []config.Entry {
	current := "FATAL"
	for name, level := range logLevels() {
		if level == a.LogLevel.Level() {
			current = name
		}
	}
	return []config.Entry{{Key: rootLogger, Value: &current, Source: config.Source(kmsg.ConfigSourceDynamicBrokerLoggerConfig)}}
}

// alterLoggers changes the level of this process. As on Kafka, a restart undoes it.
func (a *API) alterLoggers(resource kmsg.IncrementalAlterConfigsRequestResource, trial bool) error {
	if err := a.checkLoggerOwner(resource.ResourceName); err != nil || len(resource.Configs) == 0 {
		return err
	}
	for i, change := range resource.Configs {
		switch {
		case change.Name != rootLogger:
			return kafka.InvalidConfig.Errorf("No logger is named %.100q; Tidemark has only %s.", change.Name, rootLogger)
		case i > 0:
			return kafka.InvalidRequest.Errorf("The request names %s more than once.", rootLogger)
		case change.Op != kmsg.IncrementalAlterConfigOpSet || change.Value == nil:
			return kafka.InvalidRequest.Errorf("The level of %s can only be set to a value.", rootLogger)
		}
	}
	name := *resource.Configs[0].Value
	level, known := logLevels()[name]
	if !known {
		return kafka.InvalidConfig.Errorf("%.100q is no log level; use TRACE, DEBUG, INFO, WARN, ERROR or FATAL.", name)
	}
	if !trial {
		a.LogLevel.SetLevel(level)
	}
	return nil
}
