package config

// ParseProperties reads any .properties file, such as a client's, as server.properties is read.
func ParseProperties(file []byte) (map[string]string, error) {
	properties, err := parseProperties(file)
	values := make(map[string]string, len(properties))
	for _, p := range properties {
		values[p.key] = p.value
	}
	return values, err
}
