// Uses E2B's JavaScript desktop SDK, prints what it saw, and leaves the stream running.

import assert from 'node:assert/strict'
import { setTimeout } from 'node:timers/promises'

import { Sandbox } from '@e2b/desktop'

// Without these the SDK would call the public service.
for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL']) {
  assert.match(process.env[name] ?? '', /^http:\/\/127\.0\.0\.1:/, name)
}

async function until(look) {
  for (const end = Date.now() + 90_000; Date.now() < end; await setTimeout(100)) {
    const found = await look().catch(() => null)
    if (found) return found
  }
  assert.fail(`timed out: ${look}`)
}

const desktop = await Sandbox.create({ allowInternetAccess: false })
await desktop.launch('xfce4-terminal')
await until(async () => {
  const [terminal] = await desktop.getApplicationWindows('xfce4-terminal')
  return terminal === (await desktop.getCurrentWindowId())
})
await desktop.leftClick(200, 150)
await desktop.write('echo Ünï 世界 > said')
await desktop.press('enter')
await desktop.stream.start({ requireAuth: true })

console.log(
  JSON.stringify({
    id: desktop.sandboxId,
    size: await desktop.getScreenSize(),
    cursor: await desktop.getCursorPosition(),
    signature: Buffer.from(await desktop.screenshot()).toString('latin1', 1, 4),
    typed: await until(() => desktop.files.read('said')),
    url: desktop.stream.getUrl({ authKey: desktop.stream.getAuthKey() }),
  }),
)
process.exit(0)
