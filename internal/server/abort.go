package server

// Abort is Close without the grace: requests under way get no answer.
func (s *Server) Abort() {
	s.closing.Store(true)
	s.each(func(c *connection) { c.abort(reasonShutdown.because(nil)) })
	s.cancel()
	s.Close()
}
