"""How the tests start Chromium: with no window, and no way to any host but this one."""

import os


def chromium_flags(*loopback_names):
    """Those names lead to 127.0.0.1, and no other leads anywhere."""
    rules = "".join(f"MAP {name} 127.0.0.1, " for name in loopback_names)
    return ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
            "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
            f"--host-resolver-rules={rules}MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            *(["--no-sandbox"] if os.geteuid() == 0 else [])]
