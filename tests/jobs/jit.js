// Keeps buffers from a function that starts out interpreted and ends up optimised.
const kept = [];

function keepBatch(size) {
  return size ? kept.push(Buffer.allocUnsafeSlow(size)) : 0;
}

function trainStep(size) {
  return keepBatch(size) + 1;
}

process.stdin.on("data", () => {
  for (let step = 0; step < 100000; step++) trainStep(step % 1000 ? 0 : 100000);
  console.log("done");
});
console.log("ready");
