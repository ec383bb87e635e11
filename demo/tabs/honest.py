"""Is attention honest? Two other maps of each word, and how far the three agree."""

from captioner.explain import agreement, integrated_gradients, occlusion
from demo.views import Answer, Scene, Tab, caption_value, rounded


def attention(scene: Scene) -> Answer:
    return {"caption": caption_value(scene.caption)}


def gradients(scene: Scene) -> Answer:
    found, seen = integrated_gradients(scene.model, scene.features, scene.caption, progress=scene.progress), {}
    if scene.caption.attention is not None:
        seen["Attention and Integrated Gradients"] = rounded(agreement(scene.caption.attention, found.maps))
    scene.memory["gradients"] = scene.caption, found.maps
    return {"maps": rounded(found.maps), "agreement": seen, "gains": rounded(found.gains), "missed": found.unexplained}


def covered(scene: Scene) -> Answer:
    caption, seen = scene.caption, {}
    found = occlusion(scene.model, scene.studio.image(scene.path), caption, scene.progress)
    if caption.attention is not None:
        seen["Attention and occlusion"] = rounded(agreement(caption.attention, found.maps))
    of, maps = scene.memory.get("gradients", (None, None))
    if of is not None and (of.text, of.log_prob) == (caption.text, caption.log_prob):
        seen["Integrated Gradients and occlusion"] = rounded(agreement(maps, found.maps))
    return {"maps": rounded(found.maps), "agreement": seen}


TAB = Tab(
    "honest",
    "Is attention honest?",
    "Attention shows where the model read. The other two maps show which places made the word likelier.",
    {"attention": attention},
    {"gradients": gradients, "covered": covered},
)
