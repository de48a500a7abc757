// node trace_processor.js FOLDER < requests > replies
// Runs the WebAssembly build of Perfetto's trace processor, from a folder of its UI, as a web worker would.
const fs = require("fs");
const folder = process.argv[2];
const worker = {
  console, setTimeout, performance, URL, TextDecoder, Uint8Array, crypto,
  WorkerGlobalScope: class {},
  location: {href: "http://localhost/"},
  XMLHttpRequest: class {
    open(method, name) { this.response = fs.readFileSync(`${folder}/${name.split("/").pop()}`); }
    send() {}
  },
};
worker.self = worker;
require("vm").runInNewContext(fs.readFileSync(`${folder}/engine_bundle.js`, "utf8"), worker);
const port = {postMessage: (bytes) => process.stdout.write(bytes)};
worker.onmessage({data: port});
setTimeout(() => port.onmessage({data: new Uint8Array(fs.readFileSync(0))}));
