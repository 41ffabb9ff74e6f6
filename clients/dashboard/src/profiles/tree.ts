// Lays a profile's call tree out as a flame graph.
import type { Profile, ProfileNode } from "../api/types";

export interface Box {
  node: ProfileNode;
  parent?: Box;
  children: Box[];
  /** Where it starts and how wide it is, in the profile's unit. */
  start: number;
  weight: number;
}

/**
 * The root's box. What a heap freed takes room as what it gained does, and in a comparison a box is
 * as wide as both sides together, so that nothing that changed is too thin to see.
 */
export function layOut({ nodes }: Profile): Box | undefined {
  const boxes = nodes.map((node): Box => ({ node, children: [], start: 0, weight: 0 }));
  for (const box of boxes) {
    box.parent = box.node.parent === undefined ? undefined : boxes[box.node.parent];
    box.parent?.children.push(box);
  }
  for (const box of boxes.toReversed()) {
    // Not `self`: a node's total also holds the children that the server left out.
    let own = box.node.total;
    let baseOwn = box.node.base_total ?? 0;
    for (const child of box.children) {
      own -= child.node.total;
      baseOwn -= child.node.base_total ?? 0;
      box.weight += child.weight;
    }
    box.weight += Math.abs(own) + Math.abs(baseOwn);
  }
  for (const box of boxes) {
    let start = box.start;
    for (const child of box.children) {
      child.start = start;
      start += child.weight;
    }
  }
  return boxes[0];
}

/** From the root to the box. */
function lineageOf(box: Box): Box[] {
  const lineage: Box[] = [];
  for (let each: Box | undefined = box; each !== undefined; each = each.parent) {
    lineage.push(each);
  }
  return lineage.reverse();
}

/** Names a box by a digest of its stack: short in a URL, and the same as the profile grows. */
function extend(digest: number, name: string): number {
  let next = Math.imul(digest, 31) + 1;
  for (let i = 0; i < name.length; i++) {
    next = Math.imul(next ^ name.charCodeAt(i), 16777619);
  }
  return next >>> 0;
}

export function idOf(box: Box): string {
  return lineageOf(box)
    .reduce((digest, each) => extend(digest, each.node.name), 0)
    .toString(36);
}

export function findBox(root: Box, id: string): Box | undefined {
  const pending: [Box, number][] = [[root, 0]];
  for (const [box, above] of pending) {
    const digest = extend(above, box.node.name);
    if (digest.toString(36) === id) {
      return box;
    }
    box.children.forEach((child) => pending.push([child, digest]));
  }
  return undefined;
}

/** The box, those above it, and those below it that weigh at least `least`. */
export function visibleFrom(focus: Box, least: number): Box[] {
  const below = [focus];
  for (const box of below) {
    box.children.filter((child) => child.weight >= least).forEach((child) => below.push(child));
  }
  return [...lineageOf(focus).slice(0, -1), ...below];
}

/** Whether a name holds the text, in any letter case. */
export function matcherOf(search: string): (name: string) => boolean {
  const text = search.trim().toLowerCase();
  return (name) => name.toLowerCase().includes(text);
}

/** The total of the stacks that have a matching function, each counted once. */
export function totalMatching(root: Box, matches: (name: string) => boolean): number {
  const pending = [...root.children];
  let total = 0;
  for (const box of pending) {
    if (matches(box.node.name)) {
      total += box.node.total;
    } else {
      box.children.forEach((child) => pending.push(child));
    }
  }
  return total;
}
