"""A cluster's settings that are wrong in themselves. Nothing listens at these addresses."""

import pytest

from harness import flags

PASSWORD = "s3cret"
RIGHT = {"nats": f"nats://alice:{PASSWORD}@127.0.0.1:1", "s3": "http://127.0.0.1:1/bucket"}


def refusal(world, *words, command="server", **keywords):
    result = world.tailrace(command, "--listen", "127.0.0.1:0", *words, check=False, **keywords)
    assert result.returncode == 2, result.stderr
    assert PASSWORD not in result.stdout + result.stderr
    assert not (world.path / "xdg-data").exists()
    return result.stderr


@pytest.mark.parametrize("change, cause", [
    ({"s3": None}, "--nats needs --s3"),
    ({"nats": None}, "--s3 needs --nats"),
    ({"nats": None, "s3": None, "cluster": "prod"}, "--cluster is for a cluster"),
    ({"nats": ","}, "--nats has no URL"),
    ({"nats": f"ws://{PASSWORD}@127.0.0.1:1"}, "nats:// or tls://"),
    ({"nats": f"127.0.0.1:1,a:{PASSWORD}@127.0.0.1:99999"}, "URL 2 of --nats"),
    ({"nats": f"a:{PASSWORD}/x@127.0.0.1:1"}, "%XX"),
    ({"nats": f"a:{PASSWORD}%@127.0.0.1:1"}, "%XX"),
    ({"nats": f"a:x@{PASSWORD}@127.0.0.1:1"}, "%XX"),
    ({"nats": f"a:{PASSWORD}%0A@127.0.0.1:1"}, "control character"),
    ({"nats": f"127.0.0.1:1,{PASSWORD}@127.0.0.1:1"}, "write a comma in a password as %2C"),
    ({"nats_cert": "cert.pem"}, "both --nats-cert and --nats-key"),
    ({"s3": "s3://bucket/prefix"}, "needs the endpoint"),
    ({"s3": "127.0.0.1:1/bucket"}, "not a URL"),
    ({"s3": "http://127.0.0.1:1//"}, "names no bucket"),
    ({"s3": f"http://id:{PASSWORD}@127.0.0.1:1/bucket"}, "AWS_SECRET_ACCESS_KEY"),
    ({"s3": f"http://id:{PASSWORD}/x@127.0.0.1:1/bucket"}, "AWS_SECRET_ACCESS_KEY"),
    ({"s3": "http://127.0.0.1:1/bucket?region=x"}, "no query"),
    ({"s3": "http://127.0.0.1:1/a b"}, "the bucket's name"),
    ({"s3": "http://127.0.0.1:1/bucket/a%2F..%2Fb"}, ". or .."),
    ({"s3": "http://127.0.0.1:1/bucket/%FF"}, "--s3"),
    ({"s3": "http://127.0.0.1:1/bucket/%0A"}, "control characters"),
    ({"s3": "http://127.0.0.1:1/bucket/" + "x" * 512}, "512 bytes"),
    ({"cluster": "a.b"}, "--cluster is 'a.b'"),
    ({"cluster": "x" * 65}, "1 to 64 letters"),
    ({"replicas": 0}, "from 1 to 5"),
    ({"replicas": 6}, "from 1 to 5"),
    ({"partitions": 0}, "from 1 to 64"),
    ({"partitions": 65}, "from 1 to 64"),
    ({"stream_size": "1MiB"}, "at least 4MiB")])
def test_a_wrong_setting_is_wrong_usage(world, change, cause):
    assert cause in refusal(world, *flags({**RIGHT, **change}))


def test_variables_and_keys_count_and_are_named(world):
    config = world.path / "tailrace.ini"
    config.write_text(f"[server]\ns3 = {RIGHT['s3']}\nreplicas = 9\n")
    env = {"TAILRACE_NATS": RIGHT["nats"]}
    said = refusal(world, "--config", config, command="up", env=env)
    assert "--replicas is 9" in said and "tailrace.ini" in said
    assert "(set by TAILRACE_NATS)" in refusal(world, env=env)
    assert PASSWORD not in world.tailrace("server", "--help", env=env).stdout


def test_a_url_in_the_wrong_place_does_not_show_its_password(world):
    assert "unexpected argument" in refusal(world, "--nats", "127.0.0.1:1,", RIGHT["nats"])
    config = world.path / "tailrace.ini"
    for text in [f"nats {RIGHT['nats']}", f"nats = 127.0.0.1:1,\n  {RIGHT['nats']}",
                 f"natz = {RIGHT['nats']}"]:
        config.write_text(text)
        assert "tailrace.ini" in refusal(world, "--config", config)
