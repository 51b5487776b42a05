import pytest


@pytest.fixture
def train(cli, genimage):
    def run(output, *arguments, data=genimage, code=0):
        done = cli("find-hf", "train", "--data", data, "--output", output, "--device=cpu", *arguments)
        assert done.code == code, done.err
        return done

    return run
