<?xml version="1.0" encoding="UTF-8"?>
<!-- Checkstyle, with Google's rules, on the starter and the examples. See ./lint. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>walpost</groupId>
  <artifactId>checkstyle</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>google_checks.xml</configLocation>
          <violationSeverity>warning</violationSeverity>
          <consoleOutput>true</consoleOutput>
          <inputEncoding>UTF-8</inputEncoding>
          <sourceDirectories>
            <directory>${project.basedir}/spring/src</directory>
            <directory>${project.basedir}/../examples/orders</directory>
          </sourceDirectories>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
