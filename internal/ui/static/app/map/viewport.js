// Panning and zooming of a drawing inside an SVG element.
import { useLayoutEffect, useRef, useState } from '../view.js';

const MAX_FIT = 1.1;
const MIN_READABLE = 0.62;
const EDGE_PIXELS = 60; // what is this near to the border counts as out of sight
const DRAG_PIXELS = 4; // less than this is a click
const clampZoom = (zoom) => Math.max(0.05, Math.min(3, zoom));

/** The offset that centres a point on one axis, without showing what lies beyond the drawing. */
const offset = (room, size, point) => (size <= room ? (room - size) / 2 : Math.max(room - size, Math.min(0, room / 2 - point)));

/**
 * Until the user moves it, and again when `subject` changes, the drawing fits the
 * element. If it would then be too small to read, it is centred on `interest`.
 */
export function useViewport({ width, height }, interest, subject) {
  const ref = useRef();
  const drag = useRef(null);
  const [box, setBox] = useState({ width, height });
  const [moved, setMoved] = useState(null);
  useLayoutEffect(() => {
    const measure = () => setBox(ref.current.getBoundingClientRect());
    const observer = new ResizeObserver(measure);
    observer.observe(ref.current.parentElement);
    measure();
    return () => observer.disconnect();
  }, []);

  const fit = clampZoom(Math.min(MAX_FIT, box.width / width, box.height / height));
  const centredOn = (point, zoom) => ({ zoom, x: offset(box.width, width * zoom, point.x * zoom), y: offset(box.height, height * zoom, point.y * zoom) });
  const view = moved?.subject === subject ? moved : centredOn(interest, Math.max(fit, MIN_READABLE));
  const move = (next) => setMoved({ ...view, ...next, subject });

  function zoomBy(factor, x = box.width / 2, y = box.height / 2) {
    const zoom = clampZoom(view.zoom * factor);
    move({ zoom, x: x - (x - view.x) * zoom / view.zoom, y: y - (y - view.y) * zoom / view.zoom });
  }

  /** Brings what the keyboard has reached into sight. */
  function reveal(point) {
    const inSight = (at, room) => at > EDGE_PIXELS && at < room - EDGE_PIXELS;
    const seen = inSight(view.x + point.x * view.zoom, box.width) && inSight(view.y + point.y * view.zoom, box.height);
    if (!seen) move(centredOn(point, view.zoom));
  }

  const props = {
    ref,
    onPointerDown: (event) => (drag.current = { view, x: event.clientX, y: event.clientY }),
    onPointerMove(event) {
      if (!drag.current || event.buttons !== 1) return;
      const [dx, dy] = [event.clientX - drag.current.x, event.clientY - drag.current.y];
      if (Math.hypot(dx, dy) < DRAG_PIXELS) return;
      ref.current.setPointerCapture(event.pointerId); // which also keeps the click from what is under it
      move({ x: drag.current.view.x + dx, y: drag.current.view.y + dy });
    },
    onPointerUp: () => (drag.current = null),
    onDragStart: (event) => event.preventDefault(),
    onWheel(event) {
      // The wheel alone scrolls a page that is longer than the window.
      if (!event.ctrlKey && document.documentElement.scrollHeight > innerHeight) return;
      event.preventDefault();
      const { left, top } = ref.current.getBoundingClientRect();
      zoomBy(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
    },
  };
  return { props, transform: `translate(${view.x} ${view.y}) scale(${view.zoom})`, zoomBy, reveal, showAll: () => move(centredOn(interest, fit)) };
}
