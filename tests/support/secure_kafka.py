"""A broker with TLS, SASL and ACLs, and the certificates for it."""

import subprocess

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from support.brokers import add_listener
from support.kafka import Kafka, KafkaClient
from support.net import HOST
from support.wait import wait_until

PASSWORD = "correct-horse"
PLAIN_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM_LOGIN = "org.apache.kafka.common.security.scram.ScramLoginModule required"


def make_certificate(folder, name):
    """A self-signed certificate for loopback. Returns its path and its key's."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        f" -subj /CN={name} -addext subjectAltName=IP:{HOST}"
    )
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return certificate, key


class SecureKafka(Kafka):
    """The user "relay" logs in at `sasl_address`, or by its certificate at `mutual_address`.

    It may write to any topic until deny() says otherwise. `address` is for the test itself.
    """

    def __init__(self):
        super().__init__()
        self.ca, key = make_certificate(self.dir, "broker")
        self.client_certificate, self.client_key = make_certificate(self.dir, "relay")
        keystore = self.dir / "keystore.pem"
        keystore.write_text(key.read_text() + self.ca.read_text())
        self.sasl_address = add_listener(self, "SASL", "SASL_SSL")
        self.mutual_address = add_listener(self, "MUTUAL", "SSL")
        self.properties |= {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.client_certificate,
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl.plain.sasl.jaas.config": f'{PLAIN_LOGIN} user_relay="{PASSWORD}";',
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{SCRAM_LOGIN};",
        }

    def start(self):
        self.launch(["--add-scram", f"SCRAM-SHA-512=[name=relay,password={PASSWORD}]"])
        self.wait_ready()
        self.client = KafkaClient(self.address)
        self._add_rule("*", AclOperation.WRITE, AclPermissionType.ALLOW)
        return self

    def deny(self, topic, operation):
        """Returns a function that lifts the ban."""
        rule = self._add_rule(topic, AclOperation[operation], AclPermissionType.DENY)
        wanted = AclBindingFilter(*rule)
        return lambda: self.client.admin.delete_acls([wanted])[wanted].result()

    def allow_reading(self, name):
        """Of that topic, in the group of the same name."""
        for kind in (ResourceType.TOPIC, ResourceType.GROUP):
            self._add_rule(name, AclOperation.READ, AclPermissionType.ALLOW, kind)

    def allow_transactions(self):
        kind = ResourceType.TRANSACTIONAL_ID
        self._add_rule("*", AclOperation.WRITE, AclPermissionType.ALLOW, kind)

    def _add_rule(self, name, operation, permission, kind=ResourceType.TOPIC):
        rule = (kind, name, ResourcePatternType.LITERAL, "User:relay", "*")
        rule += (operation, permission)
        admin = self.client.admin
        [made] = admin.create_acls([AclBinding(*rule)]).values()
        made.result()
        wait_until(lambda: admin.describe_acls(AclBindingFilter(*rule)).result(), "the ACL")
        return rule

    def sasl_login(self, mechanism="PLAIN"):
        """A [kafka] section."""
        return {
            "bootstrap.servers": self.sasl_address,
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": self.ca,
            "sasl.mechanism": mechanism,
            "sasl.username": "relay",
            "sasl.password": PASSWORD,
        }

    def certificate_login(self):
        return {
            "bootstrap.servers": self.mutual_address,
            "security.protocol": "SSL",
            "ssl.ca.location": self.ca,
            "ssl.certificate.location": self.client_certificate,
            "ssl.key.location": self.client_key,
        }
