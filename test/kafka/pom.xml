<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds nothing. The install script beside it asks Maven for these jars and all that they need. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.github.tidemark-broker</groupId>
  <artifactId>kafka-under-test</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <!-- The install script reads this line. -->
    <kafka.version>4.4.0</kafka.version>
    <connectors.version>4.3.0</connectors.version>
  </properties>

  <dependencies>
    <!-- The broker. -->
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <!-- Without a binding, Kafka logs nothing. -->
    <dependency>
      <groupId>org.apache.logging.log4j</groupId>
      <artifactId>log4j-slf4j-impl</artifactId>
      <version>2.25.5</version>
    </dependency>
  </dependencies>

  <profiles>
    <!-- The command-line tools, which bring all of Kafka Connect with them, and Kafka Streams. -->
    <profile>
      <id>tools</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-tools</artifactId>
          <version>${kafka.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-streams</artifactId>
          <version>${kafka.version}</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
        <executions>
          <!-- One plug-in, with the client that its connectors were built with. -->
          <execution>
            <id>connectors</id>
            <configuration>
              <outputDirectory>${plugins.dir}/connectors</outputDirectory>
              <artifactItems>
                <artifactItem>
                  <groupId>org.apache.kafka</groupId>
                  <artifactId>connect-file</artifactId>
                  <version>${connectors.version}</version>
                </artifactItem>
                <artifactItem>
                  <groupId>org.apache.kafka</groupId>
                  <artifactId>connect-mirror</artifactId>
                  <version>${connectors.version}</version>
                </artifactItem>
                <artifactItem>
                  <groupId>org.apache.kafka</groupId>
                  <artifactId>connect-mirror-client</artifactId>
                  <version>${connectors.version}</version>
                </artifactItem>
                <artifactItem>
                  <groupId>org.apache.kafka</groupId>
                  <artifactId>kafka-clients</artifactId>
                  <version>${connectors.version}</version>
                </artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
