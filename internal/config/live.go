package config

// Live gives the node's settings with this broker's and the cluster's dynamic
// values on top. It cannot fail: a stored value that could not be set today,
// such as one that Kafka left, uncovers the layer below it.
func (n *Node) Live(layers Layers) *Node {
	live := *n
	live.dynamic = Layers{Broker: usable(layers.Broker), Cluster: usable(layers.Cluster)}
	live.readPlainFields()
	return &live
}

func usable(stored map[string]string) map[string]string {
	kept := make(map[string]string, len(stored))
	for key, raw := range stored {
		if s := brokerSetting(key); s != nil && s.whyFixed() == "" {
			if value, ok := s.normalize(raw); ok {
				kept[key] = value
			}
		}
	}
	return kept
}

// whyFixed says why a broker setting cannot change at run time, or "" if it can.
func (s *setting) whyFixed() string {
	switch {
	case s.kind == TypePassword:
		return "Tidemark stores no passwords, as the cluster's metadata is not encrypted"
	case s.status == statusUnsupported:
		return "this version of Tidemark does not support " + s.feature
	case s.isStore() && s.key == s.baseKey():
		return "it changes only for one listener, as listener.name.NAME." + s.key
	case !s.isDynamic:
		return "it is read only at start; set it in the file and restart the node"
	}
	return ""
}
