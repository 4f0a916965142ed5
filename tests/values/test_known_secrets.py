"""The index of secrets misses none, and names few that are not there."""

import json
import random

from graphdbg.core.values.known_secrets import KnownSecrets


def test_a_secret_is_found_at_any_offset_whole_escaped_or_cut_short():
    chance, known = random.Random(0), KnownSecrets()
    secrets = ["".join(chance.choices('ab"\\\né語\ud800 -', k=size)) for size in range(16, 48)]
    for secret in secrets:
        known.add(secret, room=100)
    for secret in secrets:
        for before in range(9):
            for text in secret, json.dumps(secret, ensure_ascii=False), secret[:16] + "…":
                assert secret in known.suspects("x" * before + text)


def test_secrets_that_begin_or_end_alike_are_told_apart():
    chance, known = random.Random(0), KnownSecrets()
    tokens = [f"eyJhbGciOiJIUzI1NiJ9.{chance.randbytes(12).hex()}" for _ in range(200)]
    addresses = [f"{chance.randbytes(12).hex()}.mail.example.internal" for _ in range(200)]
    for secret in tokens + addresses:
        known.add(secret, room=None)
    for secret in tokens[7], addresses[7]:
        assert known.suspects(f"it is {secret}, they say") == {secret}
    assert not known.suspects("nothing of the kind is in this line")


def test_a_secret_that_turns_up_again_is_not_crowded_out():
    known = KnownSecrets()
    known.add("given-to-the-first-request", room=8)
    for number in range(100):
        known.add("given-to-every-request", room=8)
        for other in range(7):
            known.add(f"given-to-request-{number}-{other}", room=8)
        assert "given-to-every-request" in known.suspects("given-to-every-request")
    assert "given-to-the-first-request" not in known
    assert len(list(known)) <= 18
