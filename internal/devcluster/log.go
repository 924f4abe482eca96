package devcluster

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

func (r *run) logger() *zap.Logger {
	return r.cluster.log.With(zap.Int("node", r.id)).WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return runCore{core, r} }))
}

// runCore leaves out a node's account of its own start, and all that it says
// once it is meant to be dead. It does so in Write, as the node moves its own level.
type runCore struct {
	zapcore.Core
	run *run
}

func (c runCore) With(fields []zapcore.Field) zapcore.Core {
	return runCore{c.Core.With(fields), c.run}
}

func (c runCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c runCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	if c.run.muted.Load() || entry.Level == zap.InfoLevel && !c.run.started.Load() {
		return nil
	}
	return c.Core.Write(entry, fields)
}
