package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Where the images keep things.
const (
	imageDataDir     = "/var/lib/kafka/data"
	mountedSettings  = "/mnt/shared/config/server.properties"
	secretsDir       = "/etc/kafka/secrets"
	bitnamiDataDir   = "/bitnami/kafka/data"
	bitnamiSettings  = "/bitnami/kafka/config/server.properties"
	bitnamiBase      = "/opt/bitnami/kafka/config/server.properties"
	bitnamiPrefix    = "KAFKA_CFG_"
	idCommand        = "BROKER_ID_COMMAND"
	apacheClusterID  = "5L6g3nShT-eMCtK--X86sw"
	clusterIDKey     = "tidemark.cluster.id"
	environmentsLine = -1 // the line of a property that comes from the environment
)

// shellCommands matches the variables that wurstmeister's image runs to find a setting's value.
const shellCommands = `(BROKER_ID|HOSTNAME|PORT|RACK)_COMMAND`

// Image is what a container is started with.
type Image struct {
	// Environment is in the form of os.Environ.
	Environment []string
	// Root is the container's file system.
	Root fs.FS
	// File, unless nil, is a server.properties that the command line names. It takes the place of the variables.
	File      []byte
	Overrides []string
}

// imageReader turns a container's variables into a node's settings.
type imageReader struct {
	*Node
	root fs.FS
	// left has the variables that nothing has taken yet.
	left      map[string]string
	isBitnami bool
	err       error
}

// LoadImage is Load for a container that was set up for the image of Apache,
// Confluent, Bitnami or wurstmeister. It also gives the topics to create.
func LoadImage(image Image) (*Node, []FirstTopic, error) {
	r := &imageReader{
		Node: &Node{given: map[string]property{}, defaults: map[string]string{}},
		root: image.Root, left: map[string]string{},
	}
	ours := regexp.MustCompile(`^(KAFKA_.*|CLUSTER_ID|` + shellCommands + `)$`)
	for _, variable := range image.Environment {
		if name, value, _ := strings.Cut(variable, "="); ours.MatchString(name) {
			r.left[name] = value
		}
	}
	topics, err := parseFirstTopics(r.take("KAFKA_CREATE_TOPICS"), cmp.Or(r.take("KAFKA_CREATE_TOPICS_SEPARATOR"), ","))
	if err != nil {
		return nil, nil, err
	}
	if image.File != nil {
		r.fail(r.gather(image.File, nil))
	} else {
		r.readContainer()
	}
	r.fail(r.gather(nil, image.Overrides))
	r.replaceZooKeeper(topics)
	if err := cmp.Or(r.err, r.settle()); err != nil {
		return nil, nil, err
	}
	return r.Node, topics, nil
}

func (r *imageReader) readContainer() {
	r.isBitnami = r.looksLikeBitnami()
	clusterID := cmp.Or(r.take("KAFKA_CLUSTER_ID"), r.take("KAFKA_KRAFT_CLUSTER_ID"), r.take("CLUSTER_ID"))
	if r.exists(bitnamiSettings) {
		r.fail(r.gather(r.read(bitnamiSettings), nil))
		r.Notices = append(r.Notices, "the settings are those of "+bitnamiSettings+", and none come from the environment")
	} else {
		for _, file := range []string{bitnamiBase, mountedSettings} {
			if r.exists(file) {
				r.fail(r.gather(r.read(file), nil))
			}
		}
		r.readVariables()
	}

	if !r.isGiven("log.dirs") && !r.isGiven("log.dir") {
		r.set("log.dirs", map[bool]string{false: imageDataDir, true: bitnamiDataDir}[r.isBitnami])
	}
	// Data that is there already has its id, whichever that is.
	firstDir, _, _ := strings.Cut(cmp.Or(r.value("metadata.log.dir"), r.value("log.dirs"), r.value("log.dir")), ",")
	if clusterID == "" && !r.isBitnami && path.IsAbs(firstDir) && !r.exists(path.Join(trimBlanks(firstDir), "meta.properties")) {
		clusterID = apacheClusterID
	}
	r.setDefault(clusterIDKey, clusterID)
}

func (r *imageReader) looksLikeBitnami() bool {
	for name := range r.left {
		if strings.HasPrefix(name, bitnamiPrefix) || name == "KAFKA_ENABLE_KRAFT" || name == "KAFKA_KRAFT_CLUSTER_ID" {
			return true
		}
	}
	return r.exists(bitnamiSettings) || r.exists(bitnamiBase) || r.exists(bitnamiDataDir)
}

func (r *imageReader) readVariables() {
	r.readSecretFiles()
	legacy := r.takeLegacyListener()
	bitnami := r.takeBitnamiSecurity()

	// The JVM's options, Confluent's services, Bitnami's switches, and what Kubernetes sets for a service named kafka.
	noSetting := regexp.MustCompile(`^KAFKA_(VERSION|HOME|OPTS|HEAP_OPTS|JVM_PERFORMANCE_OPTS|GC_LOG_OPTS|ENABLE_KRAFT|` +
		`(TOOLS_)?LOG4J_.*|JMX_.*|REST_.*|(CFG_)?CONFLUENT_.*|ZOOKEEPER_(PROTOCOL|USER|PASSWORD|TLS_.*))$|^` + shellCommands + `$`)
	injected := regexp.MustCompile(`^KAFKA_(.*_)?(SERVICE_HOST|SERVICE_PORT(_.*)?|PORT_\d+_(TCP|UDP)(_.*)?)$`)
	var unused []string
	// Bitnami's image takes the plain names too, and lets its own win.
	names := slices.Sorted(maps.Keys(r.left))
	for _, own := range []bool{false, true} {
		for _, name := range names {
			switch value := r.left[name]; {
			case strings.HasPrefix(name, bitnamiPrefix) != own, name == "KAFKA_OPTS":
			case injected.MatchString(name) || strings.HasSuffix(name, "_PORT") && strings.HasPrefix(value, "tcp://"):
			case noSetting.MatchString(name):
				unused = append(unused, name)
			default:
				r.setVariable(keyOfVariable(name), value)
			}
		}
	}
	if len(unused) > 0 {
		r.Notices = append(r.Notices, "these variables are no settings, and have no effect: "+strings.Join(unused, ", "))
	}
	if len(r.given) == 0 {
		r.set("group.initial.rebalance.delay.ms", "0")
	}
	r.completeListeners(legacy)
	if r.isBitnami {
		r.applyBitnamiSecurity(bitnami)
	}
}

func keyOfVariable(name string) string {
	if rest, found := strings.CutPrefix(name, bitnamiPrefix); found {
		return strings.NewReplacer("sasl_ssl", "sasl_ssl", "sasl_plaintext", "sasl_plaintext",
			"scram_sha_", "scram-sha-", "_", ".").Replace(strings.ToLower(rest))
	}
	return strings.NewReplacer("___", "-", "__", "_", "_", ".").Replace(strings.ToLower(strings.TrimPrefix(name, "KAFKA_")))
}

// setVariable takes an empty variable, which a compose file makes of an unset
// one, as no setting. Only for text is nothing a value.
func (r *imageReader) setVariable(key, value string) {
	if s := brokerSetting(key); trimBlanks(value) != "" || s != nil && s.kind == TypeString && s.fallback != none {
		r.set(key, value)
	}
}

// readSecretFiles reads the variables that name files in the secrets directory.
func (r *imageReader) readSecretFiles() {
	for _, store := range []string{"keystore", "truststore"} {
		if name := r.take("KAFKA_SSL_" + strings.ToUpper(store) + "_FILENAME"); name != "" {
			r.set("ssl."+store+".location", path.Join(secretsDir, name))
		}
	}
	for _, secret := range []string{"key", "keystore", "truststore"} {
		if name := r.take("KAFKA_SSL_" + strings.ToUpper(secret) + "_CREDENTIALS"); name != "" {
			r.set("ssl."+secret+".password", string(r.read(path.Join(secretsDir, name))))
		}
	}
}

// completeListeners fills in what the images derive when it is not given.
func (r *imageReader) completeListeners(legacy legacyListener) {
	if legacy.host != "" {
		r.setDefault("advertised.listeners", fmt.Sprintf("PLAINTEXT://%s:%s", legacy.host, cmp.Or(legacy.outerPort, legacy.port, "9092")))
	}
	switch {
	case r.isBitnami && r.value("controller.listener.names") == "CONTROLLER" && strings.Contains(r.value("process.roles"), "controller"):
		r.setDefault("listeners", "PLAINTEXT://:9092,CONTROLLER://:9093")
	case legacy != legacyListener{}:
		r.setDefault("listeners", "PLAINTEXT://:"+cmp.Or(legacy.port, "9092"))
	default:
		hosts := regexp.MustCompile(`://(\[[^\]]*\]|[^:,]*):`)
		r.setDefault("listeners", hosts.ReplaceAllString(r.value("advertised.listeners"), "://0.0.0.0:"))
	}
}

// Properties spells the node's given settings as a file, passwords too. It
// leaves out the cluster id, which the scripts that read such a file choose.
func (n *Node) Properties() string {
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	var file strings.Builder
	for _, key := range n.givenKeys() {
		if key != clusterIDKey && brokerSetting(key) != nil {
			fmt.Fprintf(&file, "%s=%s\n", key, escape.Replace(cmp.Or(n.written[key], n.given[key].value)))
		}
	}
	return file.String()
}

func (r *imageReader) take(name string) string {
	value := r.left[name]
	delete(r.left, name)
	return trimBlanks(value)
}

func (r *imageReader) value(key string) string { return r.given[key].value }

func (r *imageReader) set(key, value string) {
	r.given[key] = property{key: key, value: trimBlanks(value), line: environmentsLine}
}

func (r *imageReader) setDefault(key, value string) {
	if value != "" && !r.isGiven(key) {
		r.set(key, value)
	}
}

func (r *imageReader) fail(err error) { r.err = cmp.Or(r.err, err) }

// exists counts a file that may not be looked at, so that reading it fails aloud.
func (r *imageReader) exists(name string) bool {
	_, err := fs.Stat(r.root, strings.TrimPrefix(path.Clean(name), "/"))
	return !errors.Is(err, fs.ErrNotExist)
}

func (r *imageReader) read(name string) []byte {
	content, err := fs.ReadFile(r.root, strings.TrimPrefix(path.Clean(name), "/"))
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("reading %s: %w", name, cause.Err)
	}
	r.fail(err)
	return content
}
