import { z } from 'zod';
import { userDefinedName } from './endpoint.ts';
import { settingValue } from './fields.ts';
import { permissionRules } from './harness.ts';
import { jobRequest } from './job-request.ts';

const acceptOneOrMany = <Item extends z.ZodType>(item: Item) => z.union([item, z.array(item).min(1)]);
const paths = acceptOneOrMany(z.string().min(1));
const limits = z.record(z.string(), settingValue.nullable()).default({});

const model = z.strictObject({
  name: userDefinedName,
  price: z.union([z.string(), jobRequest.shape.price.unwrap()]).optional().describe('Dollars for a million tokens'),
  api: jobRequest.shape.api,
  reasoning_effort: userDefinedName.optional(),
  rpm: jobRequest.shape.rpm,
  limits,
});
export type StudyModel = z.output<typeof model>;

/** Array values expand to their Cartesian product. */
const settingGrid = z.record(z.string(), acceptOneOrMany(settingValue));
export type SettingGrid = z.output<typeof settingGrid>;

/** Sweep configuration: models x settings x tasks. */
export const studyConfigSchema = z.strictObject({
  models: z.array(z.preprocess((input) => (typeof input === 'string' ? { name: input } : input), model)).min(1),
  settings: z.union([z.string().toLowerCase().pipe(z.literal('paper')), acceptOneOrMany(settingGrid)], {
    error: 'Give "paper", or a list of settings such as {tier: [T0, T4], window: 32k}',
  }),
  tasks: z.union([paths, z.record(userDefinedName, paths)], {
    error: 'Expected task directories, parent directories or globs, as a list or keyed by benchmark name',
  }),
  trials: z.int().min(1).max(1000).default(1),
  limits,
  set: z.record(z.string(), settingValue).default({}).describe("More keys for every run's setting"),
  budget: jobRequest.shape.budget.describe('Maximum total cost of the sweep, in dollars. Default: 5'),
  budget_tokens: jobRequest.shape.budget_tokens,
  sandbox: z.string().optional(),
  network: z.enum(['public', 'no-network', 'allowlist']).optional().describe("Replaces the agent's network mode"),
  skip_installs: z.boolean().optional(),
  allow_hosts: z.array(z.string()).default([]),
  permissions: permissionRules.prefault({}),
  label: jobRequest.omit({ dataset: true, where: true, trajectories: true }).default({}).describe('Default: the rules'),
});
export type StudyConfig = z.output<typeof studyConfigSchema>;
