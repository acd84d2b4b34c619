// The panel at the right. It keeps a trail of pages, so that the reader can follow neighbours and come back.
import { one } from "dom.js";
import { galleryPage } from "gallery.js";
import { samplePage } from "sample.js";
import { currentLayer, onChange } from "state.js";

const drawer = one("#drawer");
let trail = [];

function show() {
  const page = trail.at(-1);
  drawer.hidden = !page;
  if (!page) return;
  placeBelowToolbar();
  one("#back").hidden = trail.length < 2;
  one(".content", drawer).replaceChildren(...page.build(currentLayer()).filter(Boolean));
  one(".content", drawer).focus({ preventScroll: true });
  drawer.scrollTop = page.scrolled;
}

function open(build, keepTrail) {
  if (keepTrail) trail.at(-1).scrolled = drawer.scrollTop;
  trail = [...(keepTrail ? trail : []), { build, scrolled: 0 }];
  show();
}

function close() {
  trail = [];
  show();
}

function placeBelowToolbar() {
  if (!drawer.hidden) drawer.style.top = `${one(".toolbar").getBoundingClientRect().bottom}px`;
}

export const showGallery = selection => open(layer => galleryPage(selection, layer), false);
export const showSample = (row, keepTrail = false) => open(layer => samplePage(row, layer), keepTrail);

one("#close").onclick = close;
one("#back").onclick = () => {
  trail.pop();
  show();
};
addEventListener("keydown", event => event.key === "Escape" && close());
addEventListener("scroll", placeBelowToolbar);
addEventListener("resize", placeBelowToolbar);
onChange(changes => {
  if ("view" in changes) close();
  else if ("layer" in changes) show();
});
