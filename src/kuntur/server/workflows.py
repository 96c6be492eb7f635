"""The route that gives a workflow's graph."""

from kuntur.core.selection import Selector
from kuntur.explain.workflow_graph import graph_of, view_of
from kuntur.model.api import Selection
from kuntur.model.workflow_view import WorkflowQuery, WorkflowView
from kuntur.server.context import Call
from kuntur.server.discretion import Discretion
from kuntur.server.explaining import find_subject
from kuntur.server.pausing import finish
from kuntur.server.watching import await_end


async def graph(call: Call[WorkflowQuery]) -> WorkflowView:
    engine, query = call.engine, call.body
    if query.patience > 0:
        await await_end(engine, Selector(Selection((query.job,)), call.caller), query.patience)
    subject = await find_subject(engine, query.job)
    nodes = await finish(graph_of(engine.reading(), subject))
    view = view_of(engine.reading(), subject, nodes, query)
    await call.settled()
    return Discretion(engine, call.caller).workflow(view, subject.cluster.record.owner)
