"""The README's way to install, from a clone."""

import os
import re
import shutil

import bundle
import main_job
from harness import REUSE_OBJECTS, wait_for
from tools import run


def test_built_from_a_git_url_it_runs_the_main_job_once_the_clone_is_gone(world, repository):
    source, prefix, log = world.path / "tailrace", world.path / "prefix", world.path / "up.log"
    run("git", "clone", repository, source)
    # As deep as the test build, so that the compiler's commands are the same.
    build = source / "build" / "plain"
    cached = {**os.environ, **REUSE_OBJECTS, "CCACHE_BASEDIR": str(source)}
    run("cmake", "-S", source, "-B", build, env=cached)
    run("cmake", "--build", build, "--parallel", os.cpu_count(), env=cached)
    run("cmake", "--install", build, "--prefix", prefix)
    assert run("git", "status", "--porcelain", "--ignored", cwd=source) == "!! build/\n"
    shutil.rmtree(source)

    project = main_job.write_project(world.path / "shop")
    with open(log, "w") as file:
        up = world.spawn([prefix / "bin" / "tailrace", "up", "--listen=127.0.0.1:0"], stderr=file)
    wait_for(lambda: "collecting from" in log.read_text())
    env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{prefix}/lib",
           "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "CMAKE_PREFIX_PATH": str(prefix),
           "TAILRACE_URL": re.search(r"listening on (\S+)", log.read_text())[1]}

    def sh(script):
        return world.run(["sh", "-ec", script], env=env, cwd=project).stdout

    sh(main_job.BUILD)
    main_job.check(sh)
    bundle.check(lambda curl: world.run(curl).stdout, env["TAILRACE_URL"])
    up.terminate()
    assert up.wait() == 0
