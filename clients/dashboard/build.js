// Bundles the dashboard: `node build.js DIRECTORY` writes all the files that the server serves.
// It looks for node_modules beside this file, so CMake runs a copy in the build directory.
import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const here = fileURLToPath(new URL(".", import.meta.url));
const directory = resolve(process.argv[2] ?? "dist");

await build({
  absWorkingDir: here,
  entryPoints: { app: "src/main.tsx", index: "src/index.html", icon: "src/icon.svg" },
  outdir: directory,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["es2022", "chrome111", "firefox115", "safari16.4"],
  loader: { ".html": "copy", ".svg": "copy" },
  logLevel: "warning",
});

// The libraries' licences ask that their notices go with every copy.
const notices = ["preact", "uplot"].map(
  (name) => `${name}\n\n${readFileSync(join(here, "node_modules", name, "LICENSE"), "utf8")}`,
);
writeFileSync(join(directory, "licences.txt"), notices.join("\n\n"));
