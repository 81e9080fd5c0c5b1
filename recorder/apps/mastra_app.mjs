// Mastra with its own OpenTelemetry exporter.
import { readFileSync } from 'node:fs';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Mastra } from '@mastra/core';
import { Agent } from '@mastra/core/agent';
import { createTool } from '@mastra/core/tools';
import { Observability } from '@mastra/observability';
import { OtelExporter } from '@mastra/otel-exporter';
import { z } from 'zod';

const { script, url, scenarios } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const realFetch = globalThis.fetch;
globalThis.fetch = (target, init) => {
  if (!String(target).startsWith(url + '/')) throw new Error(`BLOCKED ${target}`);
  return realFetch(target, init);
};
const control = async (what, body = {}) => (await fetch(`${url}/control/${what}`, { method: 'POST', body: JSON.stringify(body) })).json();
const kinds = { str: z.string(), int: z.number().int(), float: z.number(), bool: z.boolean(), dict: z.record(z.string(), z.any()), 'list[str]': z.array(z.string()) };

const tool = (name) => createTool({
  id: name,
  description: script.tools[name].doc,
  inputSchema: z.object(Object.fromEntries(Object.entries(script.tools[name].params).map(([key, kind]) => [key, kinds[kind]]))),
  execute: async (args) => {
    const reply = await control('tool', { name, args });
    await sleep(reply.sleep * 1000);
    if (reply.error) throw new Error(reply.error);
    return reply.result;
  },
});
const { name, prompt, openai, tools } = script.main;
const agent = new Agent({
  id: name,
  name,
  instructions: prompt,
  model: { id: `openai/${openai}`, url: `${url}/v1`, apiKey: 'fake-key' },
  tools: Object.fromEntries(tools.map((each) => [each, tool(each)])),
});
const exporter = new OtelExporter({ provider: { custom: { endpoint: `${url}/v1/traces`, protocol: 'http/protobuf' } } });
const observability = new Observability({ configs: { default: { serviceName: script.service, exporters: [exporter] } } });
const mastra = new Mastra({ agents: { agent }, observability });

for (const scenario of scenarios) {
  const session = `${script.session_prefix}-${randomBytes(5).toString('hex')}`;
  await control('begin', { scenario, session, style: {} });
  const options = { maxSteps: 10, tracingOptions: { metadata: { threadId: session } } };
  const messages = [];
  for (const [index, turn] of script.scenarios[scenario].entries()) {
    await control('turn', { index });
    messages.push({ role: 'user', content: turn.user });
    let answer = null, error = null;
    try {
      const result = scenario.startsWith('streaming')
        ? await (await mastra.getAgent('agent').stream(messages, options)).getFullOutput()
        : await mastra.getAgent('agent').generate(messages, options);
      if (result.error) throw result.error;
      answer = result.steps.at(-1).text;
      messages.push({ role: 'assistant', content: answer });
    } catch (raised) {
      console.error(raised);
      error = String(raised);
    }
    await control('turn_end', { answer, error });
  }
  await sleep(500);
  await exporter.flush();
  await control('end');
}
await exporter.shutdown();
process.exit(0);
