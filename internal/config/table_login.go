package config

import (
	"slices"
	"strings"
)

func tlsSettings() []*setting {
	return perListener(slices.Concat(
		honoured(
			text("ssl.keystore.location", none).dynamic().
				means("The file with this node's private key and certificate chain. A listener's own may change at run time."),
			text("ssl.keystore.type", "JKS").dynamic().
				means("JKS, PKCS12 or PEM. A file's content has the last word."),
			password("ssl.keystore.password").
				means("The password of a JKS or PKCS12 key store."),
			password("ssl.key.password").
				means("The password of an encrypted PEM key, or of a JKS key if it is not the store's."),
			password("ssl.keystore.key").
				means("The private key as PEM text, in place of a file."),
			password("ssl.keystore.certificate.chain").
				means("The certificates that go with ssl.keystore.key, as PEM text."),
			text("ssl.truststore.location", none).dynamic().
				means("The file with the certificates that are trusted. By default the system's are."),
			text("ssl.truststore.type", "JKS").dynamic().
				means("The same for the trust store."),
			password("ssl.truststore.password").
				means("The password of a PKCS12 trust store. A JKS one needs none."),
			password("ssl.truststore.certificates").
				means("The trusted certificates as PEM text, in place of a file."),
			text("ssl.client.auth", "none").oneOf("required", "requested", "none").
				means("Whether clients must show a certificate. On SASL_SSL only the listener's own setting counts."),
			text("ssl.principal.mapping.rules", "DEFAULT").
				means("Rules that turn a certificate's subject into a user name."),
			list("ssl.enabled.protocols", "TLSv1.2,TLSv1.3").
				means("The versions of TLS. Those before 1.2 are never used."),
			list("ssl.cipher.suites", "").
				means("The cipher suites of TLS 1.2. Those of TLS 1.3 are on or off together."),
			text("ssl.endpoint.identification.algorithm", "https").
				means("Unless empty, another node's certificate must name the host that was dialled."),
			boolean("ssl.allow.dn.changes", "false").
				means("Whether a key store that replaces another at run time may have another subject."),
			boolean("ssl.allow.san.changes", "false").
				means("Whether a key store that replaces another at run time may drop host names."),
		),
		noEffect(
			text("ssl.keymanager.algorithm", "SunX509"),
			text("ssl.protocol", "TLSv1.3"),
			text("ssl.provider", none),
			text("ssl.secure.random.implementation", none),
			text("ssl.trustmanager.algorithm", "PKIX"),
		),
	))
}

func saslSettings() []*setting {
	return slices.Concat(
		honoured(
			text("security.inter.broker.protocol", "PLAINTEXT").oneOf(securityProtocols()...).
				means("Names the listener for other brokers by its protocol, in place of inter.broker.listener.name."),
			text("sasl.mechanism.controller.protocol", "GSSAPI").
				means("The mechanism by which this node logs in to controllers."),
			text("sasl.mechanism.inter.broker.protocol", "GSSAPI").
				means("The mechanism by which this node logs in to brokers."),
			integer("connection.failed.authentication.delay.ms", "100").atLeast(0).
				means("How long the answer to a failed login is held back."),
			text("tidemark.jaas.file", none).
				means("A JAAS file. By default, the one that KAFKA_OPTS names by -Djava.security.auth.login.config."),
			password("tidemark.scram.users").
				means("The SCRAM users that a cluster is founded with, each as `SCRAM-SHA-256=[name=NAME,password=PASSWORD]`."),
		),
		perListener(honoured(
			list("sasl.enabled.mechanisms", "GSSAPI").
				means("Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER. GSSAPI (Kerberos) is refused."),
			password("sasl.jaas.config").
				means("One JAAS login module. It counts only after listener.name.LISTENER.MECHANISM."),
			long("connections.max.reauth.ms", "0").
				means("How long a SASL login lasts before it must be repeated. At 0 only a token's expiry ends it."),
			integer("sasl.server.max.receive.size", "524288").
				means("The largest message of a login. PLAIN and SCRAM also stop at 8 KiB."),
			ownClass("sasl.server.callback.handler.class", none, "plain.internals.PlainServerCallbackHandler", "scram.internals.ScramServerCallbackHandler",
				"oauthbearer.OAuthBearerValidatorCallbackHandler", "oauthbearer.secured.OAuthBearerValidatorCallbackHandler"),
			ownClass("sasl.login.callback.handler.class", none,
				"oauthbearer.OAuthBearerLoginCallbackHandler", "oauthbearer.secured.OAuthBearerLoginCallbackHandler"),
		)),
		perListener(noEffect(
			short("sasl.login.refresh.buffer.seconds", "300").dynamic(),
			short("sasl.login.refresh.min.period.seconds", "60").dynamic(),
			double("sasl.login.refresh.window.factor", "0.8").dynamic(),
			double("sasl.login.refresh.window.jitter", "0.05").dynamic(),
			integer("sasl.login.connect.timeout.ms", none),
			integer("sasl.login.read.timeout.ms", none),
			long("sasl.login.retry.backoff.max.ms", "10000"),
			long("sasl.login.retry.backoff.ms", "100"),
		)),
		notBuilt("Kerberos",
			text("sasl.kerberos.kinit.cmd", "/usr/bin/kinit").dynamic(),
			long("sasl.kerberos.min.time.before.relogin", "60000").dynamic(),
			list("sasl.kerberos.principal.to.local.rules", "DEFAULT").dynamic(),
			text("sasl.kerberos.service.name", none).dynamic(),
			double("sasl.kerberos.ticket.renew.jitter", "0.05").dynamic(),
			double("sasl.kerberos.ticket.renew.window.factor", "0.8").dynamic(),
		),
	)
}

func oauthSettings() []*setting {
	return slices.Concat(
		perListener(honoured(
			text("sasl.oauthbearer.jwks.endpoint.url", none).
				means("The https, http or file URL of the keys that sign tokens."),
			long("sasl.oauthbearer.jwks.endpoint.refresh.ms", "3600000").
				means("The age at which those keys are read again. A token with an unknown key has them read sooner."),
			text("sasl.oauthbearer.expected.issuer", none).
				means("The iss claim that a token must have."),
			list("sasl.oauthbearer.expected.audience", "").
				means("A token's aud claim must have one of these."),
			boolean("sasl.oauthbearer.allow.unverified.issuer", "false").
				means("Whether the expected issuer may be left unset."),
			boolean("sasl.oauthbearer.allow.unverified.audience", "false").
				means("Whether the expected audience may be left unset."),
			integer("sasl.oauthbearer.clock.skew.seconds", "30").
				means("How far the issuer's clock may be from this node's."),
			text("sasl.oauthbearer.sub.claim.name", "sub").
				means("The claim that holds the user's name."),
			text("sasl.oauthbearer.token.endpoint.url", none).
				means("Where this node gets its own token: a URL that takes client credentials, or a file URL."),
			text("sasl.oauthbearer.client.credentials.client.id", none).
				means("This node's client id at that URL. By default the JAAS option clientId."),
			password("sasl.oauthbearer.client.credentials.client.secret").
				means("This node's secret at that URL. By default the JAAS option clientSecret."),
			text("sasl.oauthbearer.scope", none).
				means("The scope that this node asks for. By default the JAAS option scope."),
			ownClass("sasl.oauthbearer.jwt.retriever.class", kafkaSecurityPackage+"oauthbearer.DefaultJwtRetriever",
				"oauthbearer.DefaultJwtRetriever", "oauthbearer.ClientCredentialsJwtRetriever", "oauthbearer.FileJwtRetriever"),
			ownClass("sasl.oauthbearer.jwt.validator.class", kafkaSecurityPackage+"oauthbearer.DefaultJwtValidator",
				"oauthbearer.DefaultJwtValidator", "oauthbearer.BrokerJwtValidator", "oauthbearer.ClientJwtValidator"),
		)),
		noEffect(
			long("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", "10000"),
			long("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", "100"),
			text("sasl.oauthbearer.scope.claim.name", "scope"),
		),
		notBuilt("OAuth client assertions",
			text("sasl.oauthbearer.assertion.algorithm", "RS256").oneOf("ES256", "RS256").anyCase(),
			text("sasl.oauthbearer.assertion.claim.aud", none),
			integer("sasl.oauthbearer.assertion.claim.exp.seconds", "300").between(0, 86400),
			text("sasl.oauthbearer.assertion.claim.iss", none),
			boolean("sasl.oauthbearer.assertion.claim.jti.include", "false"),
			integer("sasl.oauthbearer.assertion.claim.nbf.seconds", "60").between(0, 3600),
			text("sasl.oauthbearer.assertion.claim.sub", none),
			text("sasl.oauthbearer.assertion.file", none),
			text("sasl.oauthbearer.assertion.private.key.file", none),
			password("sasl.oauthbearer.assertion.private.key.passphrase"),
			text("sasl.oauthbearer.assertion.template.file", none),
		),
	)
}

func loginSettings() []*setting {
	providers := honoured(list("config.providers", "").
		means("Further names for the providers of `${file:PATH:KEY}`, `${env:NAME}` and `${dir:PATH:FILE}`."))
	return slices.Concat(tlsSettings(), saslSettings(), oauthSettings(), providers)
}

const kafkaSecurityPackage = "org.apache.kafka.common.security."

// ownClass is a setting that may name only those of Kafka's classes whose work is built in.
func ownClass(key, fallback string, classes ...string) *setting {
	isBuiltIn := func(value string) bool {
		name, inKafka := strings.CutPrefix(value, kafkaSecurityPackage)
		return value == "" || inKafka && slices.Contains(classes, name)
	}
	names := make([]string, len(classes))
	for i, name := range classes {
		names[i] = name[strings.LastIndexByte(name, '.')+1:]
	}
	return class(key, fallback).shaped(isBuiltIn, "one of Kafka's own classes, as Java plug-in classes are not supported").
		means("Kafka's " + strings.Join(slices.Compact(names), " or ") + ", whose work is built in.")
}

// perListener marks rows that listener.name.LISTENER.KEY may set for one listener.
func perListener(rows []*setting) []*setting {
	for _, s := range rows {
		s.isPerListener = true
	}
	return rows
}
