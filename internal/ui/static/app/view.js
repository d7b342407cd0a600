// The view library. Templates build DOM nodes, never markup, so a value in one is always text.
import { h } from '../lib/preact.js';
import htm from '../lib/htm.js';

export { render } from '../lib/preact.js';
export { useEffect, useErrorBoundary, useId, useLayoutEffect, useMemo, useRef, useState } from '../lib/hooks.js';
export const html = htm.bind(h);
