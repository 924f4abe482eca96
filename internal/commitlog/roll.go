package commitlog

// Roll ends the active segment, unless it is empty, so that the cleaner may
// have its records. It gives the offset below which all are in ended segments.
func (l *Log) Roll() (offset int64, err error) {
	l.sealMu.Lock()
	defer l.sealMu.Unlock()
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.checkWritable(); err != nil {
		return 0, err
	}
	if v := l.view(); v.sizeOf(len(v.segments)-1) > 0 {
		if err := l.rollNow(l.end.Offset, l.createSegment); err != nil {
			return 0, l.writeError(err)
		}
	}
	return l.end.Offset, nil
}
