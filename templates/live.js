// Fetches this page again and changes only what differs, so that open sections, the scroll position and the focus stay.
function mend(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  mendChildren(old, [...fresh.childNodes]);
}

// An element with an id is matched by that, and any other by its place. Nothing that stays is moved.
function mendChildren(parent, children) {
  const ids = new Set(children.map(child => child.id));
  for (const child of [...parent.children]) if (child.id && !ids.has(child.id)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    const same = child.id && [...parent.children].find(each => each.id === child.id);
    while (same && next && next !== same) next = drop(next);
    if (next && (next.id || "") === (child.id || "")) {
      const after = next.nextSibling;
      mend(next, child);
      next = after;
    } else parent.insertBefore(child, next);
  }
  while (next) next = drop(next);
}

function drop(node) {
  const after = node.nextSibling;
  node.remove();
  return after;
}

async function update() {
  try {
    const reply = await fetch(location.pathname + location.search);
    if (reply.ok) mend(document.body, new DOMParser().parseFromString(await reply.text(), "text/html").body);
  } catch {
    // The server may be back in a moment.
  }
  schedule();
}

function schedule() {
  if (document.body.dataset.refresh) setTimeout(update, 1000 * document.body.dataset.refresh);
}

schedule();
