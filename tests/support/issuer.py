"""An OAuth 2 issuer of short-lived JWTs, and a real broker that validates them."""

import json
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from support.brokers import add_listener
from support.kafka import CHEAP_JVM, Kafka, KafkaClient
from support.receivers import WebServer, reply

SECRET = "correct-horse"
OAUTH = "org.apache.kafka.common.security.oauthbearer"


class Issuer(WebServer):
    """`issued` holds every token. While `is_away`, it answers 503."""

    def __init__(self):
        super().__init__()
        self.key = rsa.generate_private_key(65537, 2048)
        self.lifetime_s = 3
        self.issued = []
        self.is_away = False
        self.answer = self._answer

    def token(self, lifetime_s=None):
        now = int(time.time())
        claims = {"sub": "relay", "aud": "kafka", "iss": self.url, "iat": now}
        claims["exp"] = now + (lifetime_s or self.lifetime_s)
        self.issued.append(jwt.encode(claims, self.key, "RS256", {"kid": "1"}))
        return self.issued[-1]

    def _answer(self, request):
        if request.path == "/keys":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
            status, body = 200, {"keys": [key | {"kid": "1", "alg": "RS256", "use": "sig"}]}
        elif self.is_away:
            status, body = 503, {}
        elif f"client_secret={SECRET}".encode() in request.body:
            status, body = 200, {"access_token": self.token(), "expires_in": self.lifetime_s}
        else:
            status, body = 401, {"error": "invalid_client"}
        return reply(status, chunks=[json.dumps(body).encode()])


class OAuthKafka(Kafka):
    """At `oauth_address` it takes the issuer's tokens, and ends a session when its token has run
    out. `address` is for the test itself."""

    def __init__(self, issuer):
        keys = f"{issuer.url}/keys"
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}"
        super().__init__(jvm_flags=(*CHEAP_JVM, allowed))
        self.oauth_address = add_listener(self, "OAUTH", "SASL_PLAINTEXT")
        prefix = "listener.name.oauth.oauthbearer"
        self.properties |= {
            "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{prefix}.sasl.jaas.config": f"{OAUTH}.OAuthBearerLoginModule required;",
            f"{prefix}.sasl.server.callback.handler.class": (
                f"{OAUTH}.OAuthBearerValidatorCallbackHandler"
            ),
            f"{prefix}.connections.max.reauth.ms": 3_600_000,
            "sasl.oauthbearer.jwks.endpoint.url": keys,
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": issuer.url,
            "sasl.oauthbearer.clock.skew.seconds": 0,
        }

    def start(self):
        super().start()
        self.client = KafkaClient(self.address)
        return self
