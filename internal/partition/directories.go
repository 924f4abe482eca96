package partition

// EndOffset is the offset after the last record of the follower's log.
func (c Copy) EndOffset() int64 { return c.log.End().Offset }
