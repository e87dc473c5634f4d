// node .ci/convert-to-gguf.ts MODEL_DIRECTORY OUTPUT: converts a SmolLM2 checkpoint (bfloat16 safetensors) to GGUF.
// llama.cpp's own converter needs PyTorch, which is several times the size of the model.
import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';

interface TensorHeader {
  shape: number[];
  data_offsets: [number, number];
}
interface Tokenizer {
  model: { vocab: Record<string, number>; merges: string[] };
  added_tokens: { id: number }[];
}

const [modelDirectory = '', outputPath = ''] = process.argv.slice(2);
const readJson = <Value>(name: string): Value => JSON.parse(readFileSync(join(modelDirectory, name), 'utf8')) as Value;
const config = readJson<Record<string, number>>('config.json');
const tokenizer = readJson<Tokenizer>('tokenizer.json');

const valueTypes = { uint32: 4, int32: 5, float32: 6, bool: 7, string: 8, array: 9 };
const tensorTypes = { float32: 0, bfloat16: 30 };
const tokenTypes = { normal: 1, control: 3 };
const alignment = 32;

const encodeUint32 = (value: number): Buffer => Buffer.from(Uint32Array.of(value).buffer);
const encodeUint64 = (value: number): Buffer => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const encodeString = (text: string): Buffer =>
  Buffer.concat([encodeUint64(Buffer.byteLength(text)), Buffer.from(text)]);
const createPadding = (length: number): Buffer => Buffer.alloc((alignment - (length % alignment)) % alignment);

const toUint32 = (value = 0): Buffer[] => [encodeUint32(valueTypes.uint32), encodeUint32(value)];
const toFloat32 = (value = 0): Buffer[] => [
  encodeUint32(valueTypes.float32),
  Buffer.from(Float32Array.of(value).buffer),
];
const toText = (text: string): Buffer[] => [encodeUint32(valueTypes.string), encodeString(text)];
const toArray = (type: number, items: Buffer[]): Buffer[] => [
  ...[valueTypes.array, type].map(encodeUint32),
  encodeUint64(items.length),
  Buffer.concat(items),
];

const tokens = Object.entries(tokenizer.model.vocab).sort(([, left], [, right]) => left - right);
const controlIds = new Set(tokenizer.added_tokens.map(({ id }) => id));
const metadata = Object.entries({
  'general.architecture': toText('llama'),
  'llama.block_count': toUint32(config.num_hidden_layers),
  'llama.context_length': toUint32(config.max_position_embeddings),
  'llama.embedding_length': toUint32(config.hidden_size),
  'llama.feed_forward_length': toUint32(config.intermediate_size),
  'llama.attention.head_count': toUint32(config.num_attention_heads),
  'llama.attention.head_count_kv': toUint32(config.num_key_value_heads),
  'llama.attention.layer_norm_rms_epsilon': toFloat32(config.rms_norm_eps),
  'llama.rope.freq_base': toFloat32(config.rope_theta),
  'tokenizer.ggml.model': toText('gpt2'),
  'tokenizer.ggml.pre': toText('smollm'),
  'tokenizer.ggml.tokens': toArray(
    valueTypes.string,
    tokens.map(([token]) => encodeString(token)),
  ),
  'tokenizer.ggml.token_type': toArray(
    valueTypes.int32,
    tokens.map(([, id]) => encodeUint32(controlIds.has(id) ? tokenTypes.control : tokenTypes.normal)),
  ),
  'tokenizer.ggml.merges': toArray(valueTypes.string, tokenizer.model.merges.map(encodeString)),
  'tokenizer.ggml.bos_token_id': toUint32(config.bos_token_id),
  'tokenizer.ggml.eos_token_id': toUint32(config.eos_token_id),
  'tokenizer.ggml.add_bos_token': [encodeUint32(valueTypes.bool), Buffer.of(0)],
  'tokenizer.chat_template': toText(readJson<{ chat_template: string }>('tokenizer_config.json').chat_template),
});

const nameReplacements: [RegExp, string][] = [
  [/^model\.embed_tokens/, 'token_embd'],
  [/^model\.norm/, 'output_norm'],
  [/^model\.layers/, 'blk'],
  [/input_layernorm/, 'attn_norm'],
  [/post_attention_layernorm/, 'ffn_norm'],
  [/self_attn\.o_proj/, 'attn_output'],
  [/self_attn\.(\w)_proj/, 'attn_$1'],
  [/mlp\.(\w+)_proj/, 'ffn_$1'],
];

/** Rotary embedding pairs are half a head apart in the checkpoint, and adjacent in llama.cpp. */
function interleaveRows(data: Buffer, rowCount: number): Buffer {
  const headSize = (config.hidden_size ?? 0) / (config.num_attention_heads ?? 1);
  const rowBytes = data.length / rowCount;
  const rows = Array.from({ length: rowCount }, (_, row) => {
    const index = row % headSize;
    const sourceRow = row - index + (index % 2) * (headSize / 2) + Math.floor(index / 2);
    return data.subarray(sourceRow * rowBytes, (sourceRow + 1) * rowBytes);
  });
  return Buffer.concat(rows);
}

const widenToFloat32 = (data: Buffer): Buffer =>
  Buffer.from(Uint32Array.from({ length: data.length / 2 }, (_, index) => data.readUInt16LE(index * 2) << 16).buffer);

const checkpoint = readFileSync(join(modelDirectory, 'model.safetensors'));
const dataStart = 8 + Number(checkpoint.readBigUInt64LE());
const headers = JSON.parse(checkpoint.toString('utf8', 8, dataStart)) as Record<string, TensorHeader>;
delete headers.__metadata__;

const tensorInfos: Buffer[] = [];
const tensorData: Buffer[] = [];
let offset = 0;
for (const [sourceName, { shape, data_offsets }] of Object.entries(headers)) {
  const name = nameReplacements.reduce(
    (text, [pattern, replacement]) => text.replace(pattern, replacement),
    sourceName,
  );
  let data: Buffer = checkpoint.subarray(dataStart + data_offsets[0], dataStart + data_offsets[1]);
  if (/attn_[qk]\./.test(name)) data = interleaveRows(data, shape[0] ?? 0);
  if (shape.length === 1) data = widenToFloat32(data);
  const type = shape.length === 1 ? tensorTypes.float32 : tensorTypes.bfloat16;
  const dimensions = shape.toReversed().map(encodeUint64);
  tensorInfos.push(
    Buffer.concat([
      encodeString(name),
      encodeUint32(shape.length),
      ...dimensions,
      encodeUint32(type),
      encodeUint64(offset),
    ]),
  );
  const padding = createPadding(data.length);
  tensorData.push(data, padding);
  offset += data.length + padding.length;
}

const header = Buffer.concat([
  Buffer.from('GGUF'),
  encodeUint32(3),
  encodeUint64(tensorInfos.length),
  encodeUint64(metadata.length),
  ...metadata.flatMap(([key, value]) => [encodeString(key), ...value]),
  ...tensorInfos,
]);
await writeFile(outputPath, [header, createPadding(header.length), ...tensorData]);
