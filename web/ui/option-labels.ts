/** The label of the control for each option that a service message can advise. */
export const optionLabels = {
  set: 'Setting for all runs',
  pattern: 'Setting from paths',
  where: 'Results are about the runs with',
  absent: 'Tasks that results do not list',
  overwrite: 'Overwrite',
  price: '$ a million tokens',
  budget: 'Budget',
  'budget-tokens': 'Token cap',
  window: 'Context window',
};

const optionPattern = new RegExp(`--(${Object.keys(optionLabels).join('|')})(?![\\w-])(?: [A-Z,]{4,})?`, 'g');

/** Replaces the command line options in a service message with the labels of their controls. */
export function nameControls(message: string): string {
  return message
    .replace(' (HTTP: absent=)', '')
    .replace(/(?:add )?--overwrite/g, `select "${optionLabels.overwrite}"`)
    .replace(/(?:add )?--absent (\w+)/g, `set "${optionLabels.absent}" to $1`)
    .replace(optionPattern, (_, option: keyof typeof optionLabels) => `"${optionLabels[option]}"`);
}
