package node

import (
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Each kind of refusal is logged this many times in each period, at most.
const (
	refusalsPerPeriod = 5
	refusalPeriod     = 10 * time.Second
)

func rateLimited(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, refusalPeriod, refusalsPerPeriod, 0)
	}))
}

// withMovableLevel returns a logger that starts at the level of log, and the
// handle that moves it either way.
func withMovableLevel(log *zap.Logger) (*zap.Logger, zap.AtomicLevel) {
	level := zap.NewAtomicLevelAt(log.Level())
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return movableCore{core, level} })), level
}

type movableCore struct {
	zapcore.Core
	level zap.AtomicLevel
}

func (c movableCore) Enabled(level zapcore.Level) bool { return c.level.Enabled(level) }

func (c movableCore) With(fields []zapcore.Field) zapcore.Core {
	return movableCore{c.Core.With(fields), c.level}
}

func (c movableCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	switch {
	case !c.Enabled(entry.Level):
		return checked
	case c.Core.Enabled(entry.Level):
		return c.Core.Check(entry, checked)
	}
	return checked.AddCore(entry, c.Core) // a core writes whatever it is handed
}
