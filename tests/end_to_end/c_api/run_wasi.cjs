// Runs a WASI program that sees one folder as /data: node run_wasi.cjs PROGRAM FOLDER
const { readFileSync } = require("node:fs");
const { WASI } = require("node:wasi");

const [program, folder] = process.argv.slice(2);
const wasi = new WASI({ version: "preview1", args: [program, "/data"], preopens: { "/data": folder }, returnOnExit: true });
const compiled = new WebAssembly.Module(readFileSync(program));
process.exitCode = wasi.start(new WebAssembly.Instance(compiled, { wasi_snapshot_preview1: wasi.wasiImport }));
