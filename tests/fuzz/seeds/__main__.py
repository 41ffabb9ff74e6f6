"""Writes each target's seeds to a folder of its name, in the folder that is the argument."""

import pathlib
import random
import subprocess
import sys

sys.path.append(str(pathlib.Path(__file__).resolve().parents[2] / "system"))


def main(out):
    import files
    import own
    import pools
    import pushes
    from harness import BUILD

    for module in [files, own, pools, pushes]:
        for make in module.TARGETS:
            folder = out / make.__name__
            folder.mkdir(parents=True, exist_ok=True)
            for number, seed in enumerate(make(random.Random(1))):
                (folder / str(number)).write_bytes(seed.encode() if type(seed) is str else seed)
    (out / "packed").mkdir(exist_ok=True)
    (out / "packet").mkdir(exist_ok=True)
    subprocess.run([BUILD / "bin" / "fuzz_seeds"], cwd=out, check=True)


main(pathlib.Path(sys.argv[1]))
