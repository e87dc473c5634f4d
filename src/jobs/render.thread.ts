import { type RenderedSteps, renderSteps, type StepUnit } from '../judge/llm/view.ts';
import { unpackJson } from '../store/blob.ts';
import type { Steps } from '../trajectory/model.ts';

export function renderRuns({ unit, packed }: { unit: StepUnit; packed: Uint8Array[] }): RenderedSteps[] {
  return packed.map((steps) => renderSteps(unit, unpackJson<Steps>(steps)));
}
