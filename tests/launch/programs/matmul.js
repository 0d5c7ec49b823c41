// A Node program that knows nothing of ort_cl: matmul.js MODEL
const ort = require("onnxruntime-node");

ort.InferenceSession.create(process.argv[2], { executionProviders: ["cpu"] }).then(async (session) => {
  const { y } = await session.run({ x: new ort.Tensor("float32", [1, 10, 0.5, -2], [2, 2]) });
  console.log(JSON.stringify({ y: [...y.data] }));
});
