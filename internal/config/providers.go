package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	providersKey    = "config.providers"
	providerPackage = "org.apache.kafka.common.config.provider."
	// maxProvidedBytes stops a wrong path from filling memory.
	maxProvidedBytes = 4 << 20
)

// provider gives the value that ${NAME:path:key} or ${NAME:key} stands for.
type provider func(path, key string) (string, error)

// resolveProviders replaces each reference to a provider by its value. Errors
// and warnings go on citing the reference, as the value may be a secret.
func (n *Node) resolveProviders() error {
	providers, err := n.readProviders()
	if err != nil {
		return err
	}
	for _, key := range n.givenKeys() {
		p := n.given[key]
		if !strings.Contains(p.value, "${") || brokerSetting(key) == nil {
			continue
		}
		resolved, err := substitute(p.value, providers)
		if err != nil {
			return fmt.Errorf("%s (%s): %w", key, p.origin(), err)
		}
		if resolved != p.value {
			if n.written == nil {
				n.written, n.providers = map[string]string{}, providers
			}
			n.written[key], p.value = p.value, trimBlanks(resolved)
			n.given[key] = p
		}
	}
	return nil
}

// WithFreshStoreSecrets asks the providers again for the passwords and the PEM
// text of key and trust stores, which are replaced together with their stores.
func (n *Node) WithFreshStoreSecrets() (*Node, error) {
	fresh := *n
	fresh.given = maps.Clone(n.given)
	for key, reference := range n.written {
		if s := brokerSetting(key); s.kind != TypePassword || !strings.HasPrefix(s.baseKey(), "ssl.") {
			continue
		}
		resolved, err := substitute(reference, n.providers)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		p := n.given[key]
		p.value = trimBlanks(resolved)
		fresh.given[key] = p
	}
	return &fresh, nil
}

// substitute leaves alone whatever names no provider, as Kafka does.
func substitute(value string, providers map[string]provider) (resolved string, err error) {
	reference := regexp.MustCompile(`\$\{([^}]*?):(?:([^}]*?):)?([^}]*?)\}`)
	resolved = reference.ReplaceAllStringFunc(value, func(text string) string {
		parts := reference.FindStringSubmatch(text)
		provide := providers[parts[1]]
		if provide == nil || err != nil {
			return text
		}
		provided, cause := provide(parts[2], parts[3])
		if cause != nil {
			err = fmt.Errorf("%s: %w", quote(text), cause)
		}
		return provided
	})
	return resolved, err
}

// readProviders takes the providers' own keys out of the settings.
func (n *Node) readProviders() (map[string]provider, error) {
	providers := map[string]provider{"file": fileProvider(""), "dir": directoryProvider(""), "env": environmentProvider(nil)}
	for _, name := range n.items(providersKey) {
		take := func(suffix string) string {
			key := providersKey + "." + name + "." + suffix
			defer delete(n.given, key)
			return n.given[key].value
		}
		switch class := take("class"); {
		case class == providerPackage+"FileConfigProvider" || class == "" && name == "file":
			providers[name] = fileProvider(take("param.allowed.paths"))
		case class == providerPackage+"DirectoryConfigProvider" || class == "" && name == "dir":
			providers[name] = directoryProvider(take("param.allowed.paths"))
		case class == providerPackage+"EnvVarConfigProvider" || class == "" && name == "env":
			var allowed *regexp.Regexp
			if pattern := take("param.allowlist.pattern"); pattern != "" {
				var err error
				if allowed, err = regexp.Compile("^(?:" + pattern + ")$"); err != nil {
					return nil, n.refuse(providersKey, "the allowlist.pattern of %s: %v", quote(name), err)
				}
			}
			providers[name] = environmentProvider(allowed)
		default:
			return nil, n.refuse(providersKey, "set the class of %s to Kafka's FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider, "+
				"as Java plug-in classes are not supported", quote(name))
		}
	}
	return providers, nil
}

func environmentProvider(allowed *regexp.Regexp) provider {
	return func(path, name string) (string, error) {
		value, set := os.LookupEnv(name)
		switch {
		case path != "":
			return "", errors.New("write only the variable's name after the provider's")
		case allowed != nil && !allowed.MatchString(name):
			return "", errors.New("the provider's allowlist.pattern leaves the variable out")
		case !set:
			return "", errors.New("the variable is not set")
		}
		return value, nil
	}
}

func fileProvider(allowedPaths string) provider {
	return func(path, key string) (string, error) {
		if path == "" {
			return "", errors.New("write the path of a properties file, a colon, and a key in it")
		}
		content, err := readProvided(path, allowedPaths)
		if err != nil {
			return "", err
		}
		properties, err := parseProperties(content)
		if err != nil {
			return "", err
		}
		for _, p := range slices.Backward(properties) {
			if p.key == key {
				return p.value, nil
			}
		}
		return "", errors.New("the file has no such key")
	}
}

func directoryProvider(allowedPaths string) provider {
	return func(path, name string) (string, error) {
		if path == "" || name != filepath.Base(name) {
			return "", errors.New("write the path of a directory, a colon, and the name of a file in it")
		}
		content, err := readProvided(filepath.Join(path, name), allowedPaths)
		return string(content), err
	}
}

func readProvided(path, allowedPaths string) ([]byte, error) {
	holds := func(dir string) bool {
		relative, err := filepath.Rel(dir, path)
		return err == nil && filepath.IsLocal(relative)
	}
	if allowedPaths != "" && !slices.ContainsFunc(splitList(allowedPaths), holds) {
		return nil, errors.New("the provider's allowed.paths leave the file out")
	}
	return vfs.ReadLimited(path, maxProvidedBytes)
}
