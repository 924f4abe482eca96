package config

import "slices"

func securitySettings() []*setting {
	return slices.Concat(
		loginSettings(),
		unsupported("Java plug-in classes",
			class("principal.builder.class", "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder").dynamic(),
			class("sasl.client.callback.handler.class", none),
			class("sasl.login.class", none),
			text("security.providers", none),
			class("ssl.engine.factory.class", none).dynamic(),
		),
		notBuilt("delegation tokens",
			long("delegation.token.expiry.check.interval.ms", "3600000").atLeast(1),
			long("delegation.token.expiry.time.ms", "86400000").atLeast(1),
			long("delegation.token.max.lifetime.ms", "604800000").atLeast(1),
			password("delegation.token.secret.key"),
		),
	)
}
